package config

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

// usesMachineCopy reports whether by gets a bundle from root's copy. If that is missing or damaged, each
// user fetches their own.
func (l *loader) usesMachineCopy(by *File, digest string) bool {
	machine := bundle.MachineStore()
	switch {
	case digest == "":
		return false
	case by.Scope != OrganisationScope: // a bundle that the organisation has too loads once
		return l.includes.has(machine.FilePath(digest, bundle.Root))
	}
	l.config.watch.add(machine.ManifestPath(digest))
	return machine.Has(digest)
}

// leaveForUsers has root copy what the organisation's policy names to where all can read it, so that they
// need neither a network nor a login. It reports whether that was done.
func (l *loader) leaveForUsers(by *File, copyTo func(machine bundle.Store) error) bool {
	if by.Scope != OrganisationScope || l.proposed != nil {
		return false
	}
	err := copyTo(bundle.MachineStore())
	if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
		l.warn(&Problem{File: by.Name(), Err: fmt.Errorf("each user has to fetch what it names: %w", err)})
	}
	return err == nil
}

// isOrganisations reports whether the file at path is the organisation's, or one that it includes.
func (l *loader) isOrganisations(path string) bool {
	above := newLoader(Options{Dir: l.Dir, Getenv: l.Getenv})
	above.loadOrganisation()
	isIt := func(file *File) bool { return file.Path == path }
	return path == inRealDir(OrganisationFile()) || slices.ContainsFunc(above.config.Files, isIt)
}
