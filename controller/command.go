package main

import (
	"context"
	"log/slog"

	"github.com/yc-node/yc-node/controller/internal/controllers"
	"github.com/yc-node/yc-node/controller/internal/explain"
	"github.com/yc-node/yc-node/controller/internal/settings"
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/daemon"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/cloudapi"
)

type command struct{ settings settings.Settings }

func (c *command) Bind(flags cli.FlagSet) { c.settings.Declare(flags, program()) }
func (c *command) Prepare() error         { return c.settings.Prepare() }
func (c *command) Logger() *slog.Logger   { return c.settings.Logger() }

func (c *command) AskLeader(ctx context.Context) { c.settings.AskLeader(ctx) }

func (c *command) Plan(ctx context.Context, nodes []string) (cli.Explanation, error) {
	return explain.MakePlan(ctx, c.settings, nodes)
}

func (c *command) Doctor(ctx context.Context) (cli.Explanation, error) {
	return explain.Doctor(ctx, c.settings), nil
}

func (c *command) Run(ctx context.Context) error {
	credential, err := c.settings.Cloud.Credentials.Check()
	if err != nil {
		return err
	}
	return daemon.Run(ctx, program(), c.settings.Flags, reason.Controller(), func(ctx context.Context, d daemon.Daemon) error {
		c.settings.Cloud.LogCredential(d.Log, credential)
		c.settings.Cloud.CountCalls(d.Metrics)
		conn := cloudapi.New(c.settings.Cloud.Options)
		defer conn.Close()
		return controllers.Lead(ctx, d, c.settings, conn)
	})
}
