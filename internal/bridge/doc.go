// Package bridge runs hooks inside other agents. It turns a host's hook payload into events,
// and their outcome into the answer that this host enforces. It also works out the event fields
// that come from the machine, such as real_path.
package bridge
