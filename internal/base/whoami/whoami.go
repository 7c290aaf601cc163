// Package whoami names the user and the machine of this process. The names prove nothing.
package whoami

import (
	"os"
	"os/user"
	"strconv"
)

// User returns the login name, or else the user's number.
func User() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return strconv.Itoa(os.Getuid())
}

// Machine returns the host name, which may be empty.
func Machine() string {
	name, _ := os.Hostname()
	return name
}
