// Package bridge runs hooks inside other agents. It turns a host's hook payload into events,
// and their outcome into the answer that this host enforces. It also installs itself in a
// host's settings, and reports what they will run.
package bridge
