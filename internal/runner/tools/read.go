package tools

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/provider"
)

const (
	defaultLines = 2000
	// maxImage comes to 5 MiB in base64, the most that Anthropic takes.
	maxImage = 5 << 20 / 4 * 3
)

func readTool() tool {
	return tool{
		name: "Read",
		description: "Read a text file, with line numbers, or look at a PNG, JPEG, GIF or WebP image. " +
			"Long files come in pages.",
		params: []param{
			{"file_path", text, true, "The file: absolute, or relative to the working directory."},
			{"offset", count, false, "The first line, counted from 1."},
			{"limit", count, false, "How many lines: 2000 by default."},
		},
		bind: func(s *Set, in input) (call, error) {
			file, err := s.target("Read", in, "file_path")
			if err != nil {
				return call{}, err
			}
			c := &readCall{file, max(in.count("offset"), 1), cmp.Or(in.count("limit"), defaultLines)}
			return file.reading(c.run), nil
		},
	}
}

type readCall struct {
	target
	offset, limit int
}

func (c *readCall) run(ctx context.Context, masker mask.Masker) (Result, error) {
	file, done, err := openToRead(ctx, c.path)
	if err != nil {
		return Result{}, err
	}
	defer done()
	head, _ := file.Peek(sniffBytes)
	switch mediaType := http.DetectContentType(head); mediaType {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return c.image(file, mediaType)
	}
	out, last := page{room: c.limit}, 0
	err = eachLine(file, func(number int, line []byte) bool {
		last = number
		return number < c.offset || out.add("%6d\t%s", number, shown(line, masker))
	})
	switch {
	case errors.Is(err, errBinary):
		return Result{}, fmt.Errorf("%s %w: look at it with a command", c.path, err)
	case err != nil:
		return Result{}, err
	case last == 0:
		return Result{Text: "[the file is empty]"}, nil
	case last < c.offset:
		return Result{}, fmt.Errorf("%s ends at line %d", c.path, last)
	case out.full:
		return Result{Text: fmt.Sprintf("%s[there is more: go on with offset %d]", out.String(), last)}, nil
	}
	return Result{Text: out.String()}, nil
}

func (c *readCall) image(file io.Reader, mediaType string) (Result, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxImage+1))
	if err != nil {
		return Result{}, err
	}
	if len(data) > maxImage {
		return Result{}, fmt.Errorf("%s is over the 3.75 MiB limit for an image: make a smaller copy", c.path)
	}
	return Result{
		Text: fmt.Sprintf("[%s, %d bytes]", mediaType, len(data)),
		Images: []provider.Part{
			{Kind: provider.Image, MediaType: mediaType, Data: base64.StdEncoding.EncodeToString(data)},
		},
	}, nil
}
