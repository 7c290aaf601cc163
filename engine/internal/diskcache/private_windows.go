package diskcache

import "io/fs"

// private leaves the question to the access control list of the user's profile.
func private(fs.FileInfo) bool { return true }
