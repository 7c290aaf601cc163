package confine

import (
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Package go-landlock restricts every thread of a process, and links cgo to do so. One thread
// takes the three system calls themselves.

const (
	resolveUnix = 1 << 16 // LANDLOCK_ACCESS_FS_RESOLVE_UNIX

	readRights  = unix.LANDLOCK_ACCESS_FS_READ_FILE
	fileRights  = readRights | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | resolveUnix
	makeDevices = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
	// createRights add entries to a folder, and can neither read nor change what is there.
	createRights = unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_SYM
	writeRights = fileRights&^resolveUnix | createRights | unix.LANDLOCK_ACCESS_FS_MAKE_REG |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_REFER
)

// lookupSockets answer the C library's questions about users and groups.
var lookupSockets = []string{"/run/nscd", "/run/systemd/userdb", "/var/lib/sss/pipes/nss"}

type ruleset struct {
	file *os.File
	// stamps are of the paths that it was made from, and recent says that one may change unseen.
	stamps []stamp
	recent bool

	handled uint64
	// holes are the hidden paths, which no granted folder may hold. twins are those in writable folders.
	holes []rule
	twins []stamp
	// split is true for a writable folder that holds a path of `hide`, and false for those of its entries
	// that are granted whole. The supervisor opens the files below it that Landlock does not know of.
	split map[string]bool
	err   error
}

// newRuleset leaves listing folders free, since a right to list the home folder covers all in it.
func newRuleset(c *cage, holes []rule) (*ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: writeRights | makeDevices | resolveUnix}
	for abi, right := range map[int]uint64{
		abiRefer: unix.LANDLOCK_ACCESS_FS_REFER, abiTruncate: unix.LANDLOCK_ACCESS_FS_TRUNCATE, abiSockets: resolveUnix,
	} {
		if c.landlock < abi {
			attr.Handled_access_fs &^= right
		}
	}
	if c.landlock >= abiScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
		if c.scopeSignals {
			attr.Scoped |= unix.LANDLOCK_SCOPE_SIGNAL
		}
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr),
		0)
	if errno != 0 {
		return nil, errno
	}
	set := &ruleset{file: os.NewFile(fd, "landlock"), handled: attr.Handled_access_fs, holes: holes}
	set.split = map[string]bool{}
	set.addAll(c)
	return set, set.err
}

func (s *ruleset) addAll(c *cage) {
	for _, r := range s.holes {
		if _, enclosed := enclosing(c.Rules, r.Path); enclosed {
			s.twins = append(s.twins, stampOf(r.Path, false))
		}
	}
	for _, r := range c.Rules {
		switch {
		case r.Access == readable:
			s.grantPath(r.Path, readRights)
		case r.Access == writable && r.Origin >= fromProject:
			s.grantPath(r.Path, writeRights|resolveUnix)
		case r.Access == writable:
			s.grantPath(r.Path, writeRights)
		}
	}
	// The command's terminals do not exist yet, and the mounts close the other devices.
	if dev, err := openPath("/dev"); err == nil {
		defer closeFD(dev)
		if c.Mounts {
			s.add(dev, fileRights&^resolveUnix)
		}
	}
	for _, path := range lookupSockets {
		s.grantPath(path, resolveUnix)
	}
}

// grantPath leaves a path that is missing, or has become a link, as closed as its folder.
func (s *ruleset) grantPath(path string, rights uint64) {
	s.stamps = append(s.stamps, stampOf(path, false))
	if fd, err := openPath(path); err == nil {
		s.grant(fd, path, rights)
	}
}

// grant gives rights to fd, and closes it. A right to a folder covers all below it, so a folder that
// holds a hole is granted entry by entry.
func (s *ruleset) grant(fd int, path string, rights uint64) {
	defer closeFD(fd)
	var holes []rule
	for _, hole := range s.holes {
		if within(path, hole.Path) {
			holes = append(holes, hole)
		}
	}
	if len(holes) == 0 {
		s.add(fd, rights)
		if s.split[filepath.Dir(path)] {
			s.split[path] = false
		}
		return
	}
	byDefault := func(hole rule) bool { return hole.Origin != fromSetting }
	if rights&createRights != 0 && !slices.ContainsFunc(holes, byDefault) {
		s.add(fd, createRights)
		s.split[path] = true
	}
	listed := stampOf(path, true)
	s.stamps = append(s.stamps, listed)
	s.recent = s.recent || listed.isRecent()
	listing, err := unix.Openat(fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	var names []string
	if err == nil {
		folder := os.NewFile(uintptr(listing), path)
		names, _ = folder.Readdirnames(0)
		_ = folder.Close()
	} else {
		names = namesToward(path, holes) // as in a /home that may be crossed and not listed
	}
	for _, name := range names {
		entry := filepath.Join(path, name)
		if slices.ContainsFunc(holes, func(hole rule) bool { return hole.Path == entry }) {
			continue
		}
		if child, err := unix.Openat(fd, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			s.grant(child, entry, rights)
		}
	}
}

// namesToward returns the entries of dir that lead to holes.
func namesToward(dir string, holes []rule) (names []string) {
	for _, hole := range holes {
		path := hole.Path
		for path != dir && filepath.Dir(path) != dir {
			path = filepath.Dir(path)
		}
		if name := filepath.Base(path); path != dir && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (s *ruleset) add(fd int, rights uint64) {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return
	}
	// A rule is for a file under all its names, and a command may have given a hidden one another.
	isTwin := slices.ContainsFunc(s.twins, func(twin stamp) bool {
		return twin.device == stat.Dev && twin.inode == stat.Ino
	})
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	attr := unix.LandlockPathBeneathAttr{Allowed_access: rights & s.handled, Parent_fd: int32(fd)}
	if attr.Allowed_access == 0 || isTwin || stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		return
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, s.file.Fd(), unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	if errno != 0 && errno != unix.EBADFD { // which is for the kernel's own files
		s.err = errno
	}
}
