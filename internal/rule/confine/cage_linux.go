package confine

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// cage is a plan, and the means that enforce it on this kernel.
type cage struct {
	Rules []rule
	// Mounts says that the command gets a mount namespace.
	Mounts bool

	// landlock is the ABI to use, or zero.
	landlock int
	// scopeSignals leaves signals to Landlock, since no supervisor could be set up.
	scopeSignals bool
	// helper says that the mounts take a user namespace, which only a new process can enter.
	helper bool
	// noSockets refuses all Unix sockets, since the guarded ones cannot be told from others.
	noSockets bool
}

// cage takes mounts when they are cheap, and when Landlock alone would not keep the plan.
func (p *Plan) cage(k kernel) *cage {
	c := &cage{Rules: p.rules, landlock: k.landlock}
	openSockets := k.landlock < abiSockets && slices.ContainsFunc(p.rules, func(r rule) bool {
		return r.Origin == fromSocket && exists(r.Path)
	})
	// Without Landlock, it is the user namespace that keeps a command out of other processes.
	direct := k.landlock >= abiRefer && k.privileged()
	needed := k.landlock < abiRefer || openSockets || slices.ContainsFunc(p.rules, c.isEnclosed)
	// For the lesser gaps, root does not give up its rights to others' files, as it would in a user namespace.
	needed = needed || os.Geteuid() != 0 && (hidesOrphans() || ownsTerminal())
	c.helper = !direct && needed && k.userNamespaces()
	c.Mounts = direct || c.helper
	if c.Mounts && k.landlock < abiRefer {
		c.landlock = 0
	}
	if c.Mounts && k.landlock < abiSockets {
		c.Rules = withSocketsHidden(c.Rules)
	}
	abstractBus := strings.HasPrefix(p.getenv("DBUS_SESSION_BUS_ADDRESS"), "unix:abstract=")
	c.noSockets = openSockets && !c.Mounts || abstractBus && c.landlock < abiScopes
	return c
}

// ownsTerminal reports whether the user has a terminal, which Landlock cannot tell from a command's own.
func ownsTerminal() bool {
	entries, _ := os.ReadDir("/dev/pts")
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		var stat unix.Stat_t
		return unix.Stat("/dev/pts/"+entry.Name(), &stat) == nil && int(stat.Uid) == os.Geteuid()
	})
}

// isEnclosed reports whether r hides something inside a folder that commands may write.
func (c *cage) isEnclosed(r rule) bool {
	if r.Access != hidden || r.Origin == fromSystem {
		return false
	}
	around, enclosed := enclosing(c.Rules, r.Path)
	if r.Origin == fromSocket && around.Origin < fromProject {
		return false // Landlock opens no socket there
	}
	return enclosed && (exists(r.Path) || isPrepared(c.Rules, r))
}

// isExposed reports whether r cannot be kept. Landlock could do so only by letting no command use a
// new file in the temporary folder, which is done for nothing but `hide`.
func (c *cage) isExposed(r rule) bool {
	return !c.Mounts && r.Origin != fromSetting && c.isEnclosed(r) &&
		slices.ContainsFunc(c.Rules, func(temp rule) bool {
			return temp.Origin == fromTemp && within(temp.Path, r.Path)
		})
}

// Exposes reports whether a confined command could change path, in which links are resolved. Unlike
// [Plan.Writes], it counts what this kernel cannot hide.
func (p *Plan) Exposes(path string) bool {
	if p.bounds.Off || Available() != nil {
		return false
	}
	r, _ := nearest(p.rules, path)
	return p.Writes(path) || p.cage(thisKernel()).isExposed(r)
}

// isHole reports whether Landlock must leave r out of the folders above it.
func (c *cage) isHole(r rule) bool {
	if _, enclosed := enclosing(c.Rules, r.Path); enclosed {
		return !c.Mounts && c.isEnclosed(r) && !c.isExposed(r)
	}
	return r.Access == hidden && r.Origin != fromSocket
}

// enter confines this thread, which has its seccomp filter and is never used again, and what it
// starts. ruleset may be nil.
func (c *cage) enter(ruleset *os.File) error {
	if c.Mounts {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("making a mount namespace: %w", err)
		}
		if err := mountAll(c.Rules); err != nil {
			return err
		}
	}
	if ruleset != nil {
		_, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset.Fd(), 0, 0)
		runtime.KeepAlive(ruleset)
		if errno != 0 {
			return fmt.Errorf("applying Landlock: %w", errno)
		}
	}
	if last := c.lastFilter(ruleset != nil); last != nil {
		if _, err := last.apply(0); err != nil {
			return fmt.Errorf("applying seccomp: %w", err)
		}
	}
	return dropCapabilities()
}

// keptCapabilities let root build in folders that others own. None gets round a mount or Landlock.
var keptCapabilities = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_SETGID, unix.CAP_SETUID, unix.CAP_NET_BIND_SERVICE,
}

// dropCapabilities lasts through exec, even for root, because of no_new_privs.
func dropCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var now, kept [2]unix.CapUserData
	if err := unix.Capget(&header, &now[0]); err != nil {
		return err
	}
	for _, capability := range keptCapabilities {
		kept[0].Permitted |= now[0].Permitted & (1 << capability)
	}
	kept[0].Effective = kept[0].Permitted
	return unix.Capset(&header, &kept[0])
}

// Means names what enforces the plan, and gaps the promises that it cannot keep here.
func (p *Plan) Means() (means string, gaps []string) {
	if p.bounds.Off || Available() != nil {
		return "nothing", nil
	}
	c := p.cage(thisKernel())
	var parts, exposed, enclosed []string
	if c.landlock > 0 {
		parts = append(parts, fmt.Sprint("Landlock ABI ", c.landlock))
	}
	if c.Mounts {
		parts = append(parts, "a mount namespace")
	}
	for _, r := range c.Rules {
		isInside := func(outer string) bool { return within(outer, r.Path) }
		if slices.ContainsFunc(exposed, isInside) {
			continue
		}
		if c.isExposed(r) {
			exposed = append(exposed, r.Path)
		} else if !c.Mounts && c.isEnclosed(r) {
			enclosed = append(enclosed, r.Path)
		}
	}
	if len(enclosed) > 0 {
		gaps = append(gaps, "with no mount namespace here, hiding "+strings.Join(enclosed, ", ")+
			" limits what commands "+
			"can do directly in the folders above: keep hidden paths out of folders that commands write")
	}
	if len(exposed) > 0 {
		gaps = append(gaps, "commands can read and change "+strings.Join(exposed, ", ")+
			": with no mount namespace here, "+
			"nothing can be hidden in a temporary folder, so put AGENT_HOME and HOME elsewhere")
	}
	if c.landlock > 0 && c.landlock < abiRefer {
		gaps = append(gaps, "this kernel's Landlock lets no command rename a file into another folder, "+
			"which some builds need: use Linux 5.19 or later, allow user namespaces, or pass --no-sandbox")
	}
	return strings.Join(parts, ", ") + " and seccomp", gaps
}
