package wasi

const (
	stdin = iota
	stdout
	stderr
)

// maxVectors is IOV_MAX on Linux.
const maxVectors = 1024

func onStreams(errno Errno) func(System, []uint64) Errno {
	return func(_ System, args []uint64) Errno {
		if uint32(args[0]) > stderr {
			return badFile
		}
		return errno
	}
}

// blank zeroes the record that a call about a stream fills in. Zero is the unknown file type,
// which is what a pipe has.
func blank(s System, args []uint64, size uint64) ([]byte, Errno) {
	if uint32(args[0]) > stderr {
		return nil, badFile
	}
	record, ok := writable(s, args[1], size)
	if !ok {
		return nil, fault
	}
	clear(record)
	return record, success
}

func describeFile(s System, args []uint64) Errno {
	_, errno := blank(s, args, 64)
	return errno
}

func describeStream(s System, args []uint64) Errno {
	const mayRead, mayWrite, mayPoll = 1 << 1, 1 << 6, 1 << 27
	record, errno := blank(s, args, 24)
	if errno != success {
		return errno
	}
	if uint32(args[0]) == stdin {
		le.PutUint64(record[8:], mayRead|mayPoll)
	} else {
		le.PutUint64(record[8:], mayWrite|mayPoll)
	}
	return success
}

func read(s System, args []uint64) Errno {
	if uint32(args[0]) != stdin {
		return badFile
	}
	return transfer(s, args, func(p []byte) int {
		n := s.Read(p)
		s.Mark(p[:n])
		return n
	})
}

func write(s System, args []uint64) Errno {
	fd := uint32(args[0])
	if fd != stdout && fd != stderr {
		return badFile
	}
	return transfer(s, args, func(p []byte) int {
		s.Write(fd == stderr, p)
		return len(p)
	})
}

// transfer moves the buffers of an I/O vector until one comes up short.
func transfer(s System, args []uint64, move func([]byte) int) Errno {
	count := uint64(uint32(args[2]))
	if count > maxVectors {
		return invalid
	}
	vectors, ok := slice(s, args[1], 8*count)
	if !ok {
		return fault
	}
	s.Charge(8 * len(vectors))
	var total uint64
	for ; len(vectors) > 0; vectors = vectors[8:] {
		p, ok := slice(s, uint64(le.Uint32(vectors)), uint64(le.Uint32(vectors[4:])))
		if !ok {
			return fault
		}
		for len(p) > 0 {
			want := min(len(p), piece)
			n := move(p[:want])
			s.Charge(n)
			total += uint64(n)
			p = p[n:]
			if n < want {
				return store(s, args[3], 4, total)
			}
		}
	}
	return store(s, args[3], 4, total)
}
