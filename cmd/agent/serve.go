package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/server"
)

type serveFlags struct {
	database                     databaseFlag
	listen, cert, key, logFormat string
	memory, cache, compileMemory config.Size
	compileTime                  config.Duration
	options                      server.Options
}

func newServeCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Host hooks over HTTP for tenants who do not trust each other",
		Long: `Runs each tenant's own policy, beside the operator's hooks, which come from --config or else
from the user's agent.toml. agent tenant manages the tenants. SIGTERM drains the server.`,
		Example: `  agent tenant add acme
  agent serve --listen 127.0.0.1:8750
  agent serve --listen 0.0.0.0:443 --tls-cert cert.pem --tls-key key.pem --database postgres://db/hooks`,
		Args: usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.serve(cmd) },
	}
	flags := cmd.Flags()
	f.database.register(flags)
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8750", "listen on `ADDR`; without a host, on loopback")
	flags.StringVar(&f.cert, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `FILE`")
	flags.StringVar(&f.key, "tls-key", "", "the certificate's private key, a PEM `FILE`")
	flags.StringVar(&f.options.ConfigFile, "config", "", "the operator's own hooks, a `FILE` like agent.toml (or set AGENT_CONFIG)")
	flags.StringVar(&f.options.Model, "model", "", "the `MODEL` for hooks that are granted one (or set AGENT_MODEL)")
	flags.TextVar(&f.memory, "memory", config.Size(server.DefaultMemory), "the memory budget of the server, a `SIZE`")
	flags.TextVar(&f.cache, "cache", config.Size(server.DefaultCache), "the most compiled code to keep on disk, a `SIZE`")
	flags.StringVar(&f.options.CacheDir, "cache-dir", "", "keep compiled code in `DIR` (default: in the user's cache folder)")
	flags.TextVar(&f.compileTime, "compile-timeout", config.Duration(server.DefaultCompileTime), "the `TIME` that compiling one upload may take")
	flags.TextVar(&f.compileMemory, "compile-memory", config.Size(server.DefaultCompileMemory), "the memory that compiling one upload may take, a `SIZE`")
	flags.StringVar(&f.logFormat, "log-format", "text", "write the log on stderr as text or json")
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command) (err error) {
	if err := cmp.Or(refuseEmpty(cmd, "config", "database", "listen", "tls-cert", "tls-key"), f.complete(cmd)); err != nil {
		return usageError(err)
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	listener, scheme, err := f.listener(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	if f.options.Store, err = f.database.open(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.options.Store.Close()) }()
	// The kernel lets a short request in sooner than Go does, when guests and the log keep every thread busy.
	f.options.Processors = max(runtime.GOMAXPROCS(0), 2)
	runtime.GOMAXPROCS(f.options.Processors + 2)
	replica, err := server.New(ctx, f.options)
	if err != nil {
		return refusalAsUsage(err)
	}
	f.options.Log.Info("listening", "url", scheme+"://"+listener.Addr().String())
	if scheme == "http" && !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		f.options.Log.Warn("tokens cross the network in the clear: pass --tls-cert and --tls-key, unless a proxy adds TLS")
	}
	return errors.Join(replica.Serve(ctx, listener), replica.Close(context.WithoutCancel(ctx)))
}

func (f *serveFlags) complete(cmd *cobra.Command) error {
	o := &f.options
	o.Memory, o.Cache, o.CompileMemory, o.CompileTime = int64(f.memory), int64(f.cache), int64(f.compileMemory), time.Duration(f.compileTime)
	switch f.logFormat {
	case "text":
		o.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	case "json":
		o.Log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	default:
		return fmt.Errorf("--log-format is %q: use text or json", f.logFormat)
	}
	o.ConfigFile = cmp.Or(o.ConfigFile, os.Getenv("AGENT_CONFIG"))
	if home, err := dirs.Find(os.Getenv); err == nil {
		o.CacheDir = cmp.Or(o.CacheDir, filepath.Join(home.Cache, "server"))
		if _, err := os.Lstat(filepath.Join(home.Config, config.FileName)); err == nil {
			o.ConfigFile = cmp.Or(o.ConfigFile, filepath.Join(home.Config, config.FileName))
		}
	} else if o.CacheDir == "" {
		return fmt.Errorf("%w, or pass --cache-dir", err)
	}
	return nil
}

func (f *serveFlags) listener(ctx context.Context) (_ net.Listener, scheme string, _ error) {
	host, port, err := net.SplitHostPort(f.listen)
	if err != nil {
		return nil, "", usageError(fmt.Errorf("--listen is %q: write HOST:PORT, such as 127.0.0.1:8750", f.listen))
	}
	var secure *tls.Config
	if f.cert != "" || f.key != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return nil, "", usageError(fmt.Errorf("cannot use the certificate (%w): give both --tls-cert and --tls-key, as PEM files", err))
		}
		secure = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, "", fmt.Errorf("%w: pick another address with --listen", err)
	} else if secure != nil {
		return tls.NewListener(listener, secure), "https", nil
	}
	return listener, "http", nil
}
