package main

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/whoami"
	"github.com/wasmhooks/wasmhooks/internal/console"
	"github.com/wasmhooks/wasmhooks/internal/console/local"
	"github.com/wasmhooks/wasmhooks/internal/server"
	"github.com/wasmhooks/wasmhooks/store"
)

type uiFlags struct {
	appFlags
	listen    string
	hostnames []string
}

func newUICommand() *cobra.Command {
	var f uiFlags
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Show decisions, hooks, approvals and goals in a browser",
		Long: "Serves the console for your own log, until Ctrl-C, and prints its URL.\n" +
			"Whoever has that URL can read the log and allow calls, so keep it from agents.",
		Example: "  agent ui\n  agent ui --listen 127.0.0.1:8751 --hostname laptop.example.com",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd, "config", "server", "listen"); err != nil {
				return err
			}
			if err := app.CheckPerson(os.Getenv); err != nil {
				return usageError(err)
			}
			return withStore(cmd, "", func(database *store.Store) error { return f.serve(cmd, database) })
		},
	}
	f.register(cmd)
	cmd.Flags().StringVar(&f.listen, "listen", "127.0.0.1:0",
		"listen on `ADDR`; :PORT is on loopback, and port 0 is a free one")
	cmd.Flags().StringArrayVar(&f.hostnames, "hostname", nil, "also answer to this `NAME`, such as a tunnel's")
	return cmd
}

func (f *uiFlags) serve(cmd *cobra.Command, database *store.Store) error {
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	lasting := context.WithoutCancel(ctx)
	listener, err := server.Listen(ctx, f.listen, "", "")
	if err != nil {
		return refusalAsUsage(err)
	}
	defer func() { _ = listener.Close() }()
	runtime, err := app.NewRuntime(os.Getenv, engine.RuntimeOptions{KeepSnapshot: app.KeepSnapshot})
	if err != nil {
		return err
	}
	defer func() { _ = runtime.Close(lasting) }() // the process ends
	backend := &local.Backend{
		Options: f.options(cmd), User: whoami.User(), CloseApp: func(opened *app.App) { closeApp(cmd, opened) },
	}
	backend.Options.Store, backend.Options.Runtime = database, runtime
	defer backend.Close(lasting)
	loaded := showWait(cmd, "Loading hooks (a new module is compiled once)")
	_, err = backend.Policy(ctx, "")
	loaded()
	if err != nil {
		return usageError(err)
	}

	secret := rand.Text()
	origin, hostname := f.origin(cmd, listener.Addr().(*net.TCPAddr))
	web := &http.Server{ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	web.Handler = console.New(console.Options{
		ByLink: true, Hostnames: append(f.hostnames, hostname),
		Open: func(_ *http.Request, token string) (console.Backend, error) {
			if subtle.ConstantTimeCompare([]byte(token), []byte(secret)) != 1 {
				return nil, &console.Error{Status: http.StatusUnauthorized, Message: "wrong secret"}
			}
			return backend, nil
		},
	})
	if _, err := fmt.Fprintln(cmd.OutOrStdout(), origin+console.Link(secret)); err != nil {
		return err
	}
	warn(cmd, "open this URL in a browser, and keep it from agents, since it can allow calls. Ctrl-C ends the console")
	stopped := make(chan error, 1)
	go func() { stopped <- web.Serve(listener) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
		return web.Close()
	}
}

// origin returns the start of the URL, and the name in it. It warns unless that is on loopback.
func (f *uiFlags) origin(cmd *cobra.Command, address *net.TCPAddr) (origin, hostname string) {
	hostname, _, _ = net.SplitHostPort(f.listen)
	switch {
	case address.IP.IsUnspecified():
		hostname = networkAddress()
	case hostname == "":
		hostname = address.IP.String()
	}
	if !address.IP.IsLoopback() {
		warn(cmd, "other machines can reach this address, and the secret and the log cross the network in the clear: "+
			"use it only on a private network or a VPN, or else listen on loopback behind a tunnel")
	}
	return "http://" + net.JoinHostPort(hostname, strconv.Itoa(address.Port)), hostname
}

// networkAddress returns an address by which a phone could reach this machine, or else loopback.
func networkAddress() string {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() && network.IP.To4() != nil {
			return network.IP.String()
		}
	}
	return "127.0.0.1"
}
