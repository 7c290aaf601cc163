// Package resident answers "agent hook". Loading a module takes longer than a shell script runs,
// so a process for each user keeps the hooks loaded, and the command is its client. Where that
// process is absent or dies, the same code answers in the command's own.
package resident
