package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/server"
)

type serveFlags struct {
	database                     databaseFlag
	listen, cert, key, logFormat string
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
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8750", "listen on `ADDR`; with only a port, on loopback")
	flags.StringVar(&f.cert, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `FILE`")
	flags.StringVar(&f.key, "tls-key", "", "the certificate's private key, a PEM `FILE`")
	o := &f.options
	flags.StringVar(&o.ConfigFile, "config", "",
		"the operator's own hooks, a `FILE` like agent.toml (or set AGENT_CONFIG)")
	flags.StringVar(&o.Model, "model", "", "the `MODEL` for hooks that are granted one (or set AGENT_MODEL)")
	flags.TextVar(&o.Memory, "memory", config.Size(0),
		"the memory budget of the server, a `SIZE` (default: by the cgroup's limit, or else 2GiB)")
	flags.TextVar(&o.Cache, "cache", server.DefaultCache, "the most compiled code to keep on disk, a `SIZE`")
	flags.StringVar(&o.CacheDir, "cache-dir", "", "keep compiled code in `DIR` (default: in the user's cache folder)")
	flags.TextVar(&o.CompileTime, "compile-timeout", server.DefaultCompileTime,
		"the `TIME` that compiling one upload may take")
	flags.TextVar(&o.CompileMemory, "compile-memory", config.Size(0),
		"the memory that compiling one upload may take, a `SIZE` (default: by the cgroup's limit, or else 1GiB)")
	flags.Lookup("memory").DefValue, flags.Lookup("compile-memory").DefValue = "", ""
	flags.StringVar(&f.logFormat, "log-format", "text", "write the log on stderr as text or json")
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command) (err error) {
	if err := refuseEmpty(cmd, "config", "database", "listen", "tls-cert", "tls-key"); err != nil {
		return err
	}
	switch f.logFormat {
	case "text":
		f.options.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	case "json":
		f.options.Log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	default:
		return usageError(fmt.Errorf("--log-format is %q: use text or json", f.logFormat))
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if f.cert != "" {            // tools that renew certificates send it, though the files are followed anyway
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	listener, err := server.Listen(ctx, f.listen, f.cert, f.key)
	if err != nil {
		return refusalAsUsage(err)
	}
	defer func() { _ = listener.Close() }()
	f.options.Store, err = f.database.open(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.options.Store.Close()) }()
	// Two spare threads let short requests in while guests and the log keep the others busy.
	f.options.Processors = max(runtime.GOMAXPROCS(0), 2)
	runtime.GOMAXPROCS(f.options.Processors + 2)
	f.options.MemoryLimit = server.MemoryLimit()
	replica, err := server.New(ctx, f.options)
	if err != nil {
		return refusalAsUsage(err)
	}
	// Garbage is in no budget. The other quarter is the least that guests and machine code take beside the heap.
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), int64(replica.Memory())/4*3))
	return errors.Join(replica.Serve(ctx, listener), replica.Close(context.WithoutCancel(ctx)))
}
