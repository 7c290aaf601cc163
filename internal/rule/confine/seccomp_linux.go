package confine

import (
	"maps"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// arch has the numbers of the system calls that only some processors have.
type arch struct {
	audit                        uint32
	open, creat, fcntl, truncate []uint32
}

// thisArch is zero for a processor that has no filter. All of these are little-endian.
var thisArch = map[string]arch{
	"amd64":   {audit: unix.AUDIT_ARCH_X86_64, open: []uint32{2}, creat: []uint32{85}},
	"arm64":   {audit: unix.AUDIT_ARCH_AARCH64},
	"riscv64": {audit: unix.AUDIT_ARCH_RISCV64},
	"loong64": {audit: unix.AUDIT_ARCH_LOONGARCH64},
	"arm": {
		audit: unix.AUDIT_ARCH_ARM, open: []uint32{5}, creat: []uint32{8}, fcntl: []uint32{221}, truncate: []uint32{193},
	},
}[runtime.GOARCH]

const (
	allow  = unix.SECCOMP_RET_ALLOW
	refuse = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	// absent makes a program use an older call, which is filtered.
	absent = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)

	fioSetOwn, siocSetGroup = 0x8901, 0x8902
	socketTypeMask          = 0xf
	fileSetattr             = 469
	// x32Calls is the bit that marks the calls of another ABI on amd64.
	x32Calls = 0x40000000
)

// program is classic BPF over struct seccomp_data.
type program []unix.SockFilter

func load(offset uint32) program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

// argument loads the bits of mask from the lower half of an argument.
func argument(index, mask uint32) program {
	return append(load(16+8*index), unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask})
}

func give(action uint32) program { return program{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }

// when runs then, which must end in give, if the loaded value is one of values.
func when(then program, values ...uint32) (p program) {
	for _, value := range values {
		p = append(p, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jf: uint8(len(then))})
		p = append(p, then...)
	}
	return p
}

// byArgument gives action if an argument is one of values, and otherwise the other.
func byArgument(index, action, otherwise uint32, values ...uint32) program {
	return slices.Concat(argument(index, ^uint32(0)), when(give(action), values...), give(otherwise))
}

// filter refuses what mounts and Landlock do not cover. signal is the action for a call that names a
// process, socket that for a socket which is refused, and attribute that for a call that sets one.
// opens is from [openFilter], or nil.
func (c *cage) filter(noNetwork bool, signal, socket, attribute uint32, opens program) program {
	return slices.Concat(
		// Another ABI's calls have other numbers.
		load(4), program{{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: thisArch.audit, Jt: 1}}, give(absent),
		load(0), program{{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: x32Calls, Jf: 1}}, give(absent),
		when(give(absent), unix.SYS_IO_URING_SETUP, unix.SYS_PIDFD_SEND_SIGNAL),
		when(give(refuse), unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY),
		when(byArgument(1, refuse, allow, unix.TIOCSTI, unix.TIOCLINUX, fioSetOwn, siocSetGroup), unix.SYS_IOCTL),
		signalFilter(signal),
		c.socketFilter(noNetwork, socket),
		c.attributeFilter(attribute),
		opens,
		give(allow),
	)
}

func (c *cage) attributeFilter(action uint32) program {
	if c.Mounts {
		return nil
	}
	return slices.Concat(
		when(give(action), slices.Collect(maps.Keys(attributeCalls()))...),
		when(give(absent), unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT, fileSetattr),
		// In a detached mount, a file has a path that the caller has chosen.
		when(give(refuse), unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_FSOPEN),
	)
}

// openFilter gives action to the calls that open a file to write or create it.
func openFilter(action uint32) program {
	opens := func(index uint32) program {
		return slices.Concat(argument(index, unix.O_ACCMODE|unix.O_CREAT), when(give(allow), unix.O_RDONLY), give(action))
	}
	return slices.Concat(
		when(opens(1), thisArch.open...), when(opens(2), unix.SYS_OPENAT), when(give(action), thisArch.creat...),
	)
}

func signalFilter(action uint32) program {
	setsOwner := slices.Concat(argument(1, ^uint32(0)),
		when(give(action), unix.F_SETOWN), when(give(refuse), unix.F_SETOWN_EX), give(allow))
	return slices.Concat(
		// Zero is the caller or its group. A limit on processor time kills as a signal does.
		when(byArgument(0, allow, action, 0), unix.SYS_KILL, unix.SYS_PRLIMIT64),
		// Go preempts its threads with SIGURG, which harms no process.
		when(byArgument(2, allow, action, uint32(unix.SIGURG)), unix.SYS_TGKILL),
		when(give(action), unix.SYS_TKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO),
		when(setsOwner, append([]uint32{unix.SYS_FCNTL}, thisArch.fcntl...)...),
	)
}

func (c *cage) socketFilter(noNetwork bool, action uint32) program {
	local, other := uint32(allow), uint32(allow)
	if noNetwork {
		other = action
	}
	if c.noSockets {
		local = action
	}
	// A pair of datagram sockets can still send to any address.
	pair := slices.Concat(argument(1, socketTypeMask),
		when(give(allow), unix.SOCK_STREAM, unix.SOCK_SEQPACKET), give(local))
	single := slices.Concat(argument(0, ^uint32(0)),
		when(give(local), unix.AF_UNIX), when(give(allow), unix.AF_NETLINK), give(other))
	return slices.Concat(when(single, unix.SYS_SOCKET), when(pair, unix.SYS_SOCKETPAIR))
}

// lastFilter refuses calls that the cage itself is built with, or is nil.
func (c *cage) lastFilter(hasRuleset bool) program {
	switch {
	case !hasRuleset:
		// In a namespace of its own, a command could mount a writable view of its control group.
		return slices.Concat(load(0), when(give(refuse), unix.SYS_MOUNT, unix.SYS_FSOPEN), give(allow))
	case !c.Mounts && c.landlock < abiTruncate:
		return truncateFilter()
	}
	return nil
}

// truncateFilter closes the ways to empty a file without opening it to write, which early Landlock leaves.
func truncateFilter() program {
	opens := func(index uint32) program {
		return slices.Concat(argument(index, unix.O_ACCMODE|unix.O_TRUNC),
			when(give(refuse), unix.O_TRUNC, unix.O_ACCMODE|unix.O_TRUNC), give(allow))
	}
	// The flags of openat2 are out of a filter's sight.
	return slices.Concat(
		load(0), when(give(refuse), append([]uint32{unix.SYS_TRUNCATE}, thisArch.truncate...)...),
		when(opens(1), thisArch.open...), when(opens(2), unix.SYS_OPENAT), when(give(absent), unix.SYS_OPENAT2),
		give(allow),
	)
}

// apply puts this thread under the filter. With a listener among flags, it returns that.
func (p program) apply(flags uintptr) (fd int, err error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	// Without SPEC_ALLOW, kernels before 5.16 slow down whatever has a filter.
	flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	header := unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags,
		uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return 0, errno
	}
	return int(result), nil
}
