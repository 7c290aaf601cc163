package early

import "syscall"

func awaitInput(stdin *syscall.FdSet, limit syscall.Timeval) error {
	_, err := syscall.Select(1, stdin, nil, nil, &limit)
	return err
}
