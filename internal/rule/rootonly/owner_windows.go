package rootonly

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/windows"
)

// programDirs are where the system keeps programs.
func programDirs() []string {
	system, _ := windows.GetSystemDirectory()
	return []string{system, filepath.Dir(system), filepath.Join(system, "WindowsPowerShell", "v1.0")}
}

// settingsDir is not ProgramData, where every user may make a folder. It asks the system, since a
// user can set ProgramFiles.
func settingsDir() string {
	dir, err := windows.KnownFolderPath(windows.FOLDERID_ProgramFiles, 0)
	if err != nil {
		return `C:\Program Files`
	}
	return dir
}

const (
	deleteChild = 0x40
	// replaces are the rights with which to take a file or folder away, and changes those to write in it.
	replaces = windows.DELETE | deleteChild | windows.WRITE_DAC | windows.WRITE_OWNER | windows.GENERIC_ALL
	changes  = windows.FILE_WRITE_DATA | windows.FILE_APPEND_DATA | windows.GENERIC_WRITE

	trustedInstaller = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"
)

func checkOne(path string, _ fs.FileInfo, as role) error {
	if testRoot() != "" {
		return nil
	}
	const wanted = windows.OWNER_SECURITY_INFORMATION | windows.DACL_SECURITY_INFORMATION
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, wanted)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if owner, _, err := descriptor.Owner(); err != nil || !isAdministrator(owner) {
		return &Error{path, "does not belong to the administrators: run icacls /setowner Administrators on it"}
	}
	list, _, err := descriptor.DACL()
	if err != nil || list == nil {
		return &Error{path, "has no access list, so anyone can change it: run icacls /reset on it"}
	}
	rights := windows.ACCESS_MASK(replaces)
	if as == atTheEnd {
		rights |= changes
	}
	for i := range uint32(list.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE
		if err := windows.GetAce(list, i, &entry); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		header, who := entry.Header, (*windows.SID)(unsafe.Pointer(&entry.SidStart))
		allows := header.AceType == windows.ACCESS_ALLOWED_ACE_TYPE && header.AceFlags&windows.INHERIT_ONLY_ACE == 0
		if allows && entry.Mask&rights != 0 && !isAdministrator(who) {
			return &Error{path, fmt.Sprintf("is writable by %s, who is no administrator: remove that with icacls", who)}
		}
	}
	return nil
}

func isAdministrator(who *windows.SID) bool {
	return who != nil && (who.IsWellKnown(windows.WinBuiltinAdministratorsSid) ||
		who.IsWellKnown(windows.WinLocalSystemSid) || who.String() == trustedInstaller)
}
