// Package network has only tests: random histories of the controllers routes and
// load-balancers, each write of which is checked by an oracle.
package network
