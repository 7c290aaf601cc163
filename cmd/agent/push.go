package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
)

type pushFlags struct {
	network   registry.Network
	force     bool
	notSecret []string
}

func newPushCommand() *cobra.Command {
	var f pushFlags
	cmd := &cobra.Command{
		Use:   "push [MODULE|FOLDER|POLICY] REFERENCE",
		Short: "Publish a hook or a policy to an OCI registry",
		Long: `Publishes a module as a Wasm OCI artifact, with the credentials of docker login. A folder (by
default this one) or a .ts file is built first. Without a tag, the manifest's version is the tag.

A .toml file is published as a bundle, with the files that it includes, their modules, and the
cases in the tests folder beside it. It must load, and hold nothing that looks like a secret.

Prints the reference with its digest. A version (the manifest's, or a tag that starts like 1 or v1)
keeps its bytes, and so does an artifact of another kind, unless --force is given. Other tags move.
Two pushes at one moment can both succeed, unless the registry makes tags immutable.`,
		Example: `  agent push oci://ghcr.io/acme/no-force-push
  agent push no-force-push.wasm oci://localhost:5000/no-force-push:1.0.0
  agent push agent.toml oci://ghcr.io/acme/policy:1.2.0`,
		Args: usageArgs(cobra.RangeArgs(1, 2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				args = []string{".", args[0]}
			}
			target, err := f.network.Open(args[1])
			if err != nil {
				return usageError(printable(fmt.Errorf("%s: %w", registry.WithoutCredentials(args[1]), err)))
			}
			if author.IsPolicy(args[0]) {
				return f.pushBundle(cmd, args[0], target)
			}
			return f.pushModule(cmd, args[0], target)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.network.PlainHTTP, "plain-http", false, plainHTTPHelp)
	flags.BoolVar(&f.force, "force", false, "replace a version that is published with other bytes")
	flags.StringArrayVar(&f.notSecret, "not-secret", nil, "what looks like a secret in this `FILE` of a bundle is made up")
	return cmd
}

func (f *pushFlags) pushModule(cmd *cobra.Command, source string, target *registry.Registry) (err error) {
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	var module *author.Module
	if info, missing := os.Stat(source); missing == nil && info.IsDir() {
		module, err = buildHook(ctx, cmd, source)
	} else {
		module, err = fetchModule(cmd, f.network, source)
	}
	if err != nil {
		return err
	}
	done := showWait(cmd, "Pushing")
	pushed, err := module.Publish(ctx, target, f.force)
	done()
	if err != nil {
		return printable(err)
	}
	return printPushed(cmd, pushed, sizeOf(module)+", sha256 "+module.Digest)
}

func printPushed(cmd *cobra.Command, pushed registry.Pushed, what string) error {
	if pushed.Replaced != "" {
		cmd.PrintErrf("The tag has moved. It named %s.\n", termtext.Line(pushed.Replaced))
	}
	cmd.PrintErrf("Pushed %s. To install it: agent add %s\n", what, pushed.Reference)
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s@%s\n", pushed.Reference, pushed.Digest)
	return err
}
