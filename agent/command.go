package main

import (
	"context"
	"log/slog"

	"github.com/yc-node/yc-node/agent/internal/explain"
	"github.com/yc-node/yc-node/agent/internal/loop"
	"github.com/yc-node/yc-node/agent/internal/settings"
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/daemon"
	"github.com/yc-node/yc-node/internal/reason"
)

type command struct{ settings settings.Settings }

func (c *command) Bind(flags cli.FlagSet) { c.settings.Declare(flags, program()) }
func (c *command) Prepare() error         { return c.settings.Prepare(program()) }
func (c *command) Logger() *slog.Logger   { return c.settings.Logger() }

func (c *command) Plan(ctx context.Context, nodes []string) (cli.Explanation, error) {
	return explain.MakePlan(ctx, c.settings, nodes)
}

func (c *command) Doctor(ctx context.Context) (cli.Explanation, error) {
	return explain.Doctor(ctx, c.settings), nil
}

func (c *command) Run(ctx context.Context) error {
	return daemon.Run(ctx, program(), c.settings.Flags, reason.Agent(), func(ctx context.Context, d daemon.Daemon) error {
		loop.Run(ctx, d, c.settings)
		return nil
	})
}
