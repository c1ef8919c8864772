// Package simulation has only tests. They run the reboot queue and the starts of
// preempted VMs through random histories, and check each write against the truth.
package simulation
