package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Duration is a positive time, written with its unit: "250ms", "5s", "10m".
type Duration time.Duration

func (d Duration) String() string {
	text := time.Duration(d).String()
	for _, zeros := range [][2]string{{"m0s", "m"}, {"h0m", "h"}} {
		if rest, found := strings.CutSuffix(text, zeros[0]); found {
			text = rest + zeros[1]
		}
	}
	return text
}

// MarshalText writes what UnmarshalText reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText refuses a number without a unit, since agents disagree on what that means.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ReplaceAll(string(text), " ", ""))
	if err != nil || parsed <= 0 {
		return fmt.Errorf(`%q is not a time above zero: write one with its unit, such as "500ms", "5s" or "10m"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// Size is a positive number of bytes, written with its unit: "64KiB", "128MiB", "1GB".
type Size int64

// String is exact, so that a size that is written and read again is the same.
func (s Size) String() string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if bytes := Size(1) << (30 - 10*i); s >= bytes && s%bytes == 0 {
			return fmt.Sprint(int64(s/bytes), unit)
		}
	}
	return strconv.FormatInt(int64(s), 10) + "B"
}

// MarshalText writes what UnmarshalText reads.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText takes a number without a unit as bytes.
func (s *Size) UnmarshalText(text []byte) error {
	parsed, err := humanize.ParseBytes(string(text))
	if err != nil || parsed == 0 || parsed > 1<<50 {
		return fmt.Errorf(`%q is not a size above zero: write one such as "16MiB" or "1GiB"`, text)
	}
	*s = Size(parsed)
	return nil
}

// Fuel is an amount of a guest's work. Zero is unset and cannot be written, since fuel is never
// unlimited.
type Fuel int64
