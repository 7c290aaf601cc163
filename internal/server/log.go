package server

import (
	"context"
	"log/slog"

	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

// masker knows the operator's secrets. A tenant's reach the log only through its engine, which
// has masked them.
func (s *Server) masker() mask.Masker {
	getenv := environ.Getenv(s.options.Environ)
	var secrets []string
	for _, name := range app.HostSecrets() {
		secrets = append(secrets, getenv(name))
	}
	if operator := s.operator.Load(); operator != nil {
		for _, hook := range operator.Hooks() {
			for _, secret := range hook.Grant.Secrets {
				value, _ := secret.Read(getenv, operator.ProjectDir) // one that cannot be read cannot leak
				secrets = append(secrets, value)
			}
		}
	}
	return mask.New(secrets...)
}

// maskedLog masks the message, the strings and the errors of each line. It does not mask
// attributes from [slog.Logger.With], so the server does not use that.
type maskedLog struct {
	slog.Handler
	masker func() mask.Masker
}

func (l maskedLog) Handle(ctx context.Context, line slog.Record) error {
	m := l.masker()
	masked := slog.NewRecord(line.Time, line.Level, m.Text(line.Message), line.PC)
	for attr := range line.Attrs {
		if kind := attr.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
			attr.Value = slog.StringValue(m.Text(attr.Value.String()))
		}
		masked.AddAttrs(attr)
	}
	return l.Handler.Handle(ctx, masked)
}
