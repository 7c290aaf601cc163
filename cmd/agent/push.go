package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
)

func newPushCommand() *cobra.Command {
	var network registry.Network
	var force bool
	cmd := &cobra.Command{
		Use:   "push [MODULE|FOLDER] REFERENCE",
		Short: "Publish a hook to an OCI registry",
		Long: `Publishes a module as a Wasm OCI artifact, with the credentials of docker login. A folder (by
default this one) is built first. Without a tag, the manifest's version is the tag. Prints the
reference with its digest. A version that is published keeps its bytes, unless --force is given.`,
		Example: `  agent push oci://ghcr.io/acme/no-force-push
  agent push no-force-push.wasm oci://localhost:5000/no-force-push:1.0.0`,
		Args: usageArgs(cobra.RangeArgs(1, 2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := untilInterrupted(cmd)
			defer stop()
			if len(args) == 1 {
				args = []string{".", args[0]}
			}
			target, err := network.Open(args[1])
			if err != nil {
				return usageError(printable(fmt.Errorf("%s: %w", registry.WithoutCredentials(args[1]), err)))
			}
			var module *author.Module
			if info, missing := os.Stat(args[0]); missing == nil && info.IsDir() {
				module, err = buildHook(ctx, cmd, args[0])
			} else {
				module, err = fetchModule(cmd, network, args[0])
			}
			if err != nil {
				return err
			}
			done := showWait(cmd, "Pushing")
			pushed, err := module.Publish(ctx, target, force)
			done()
			if err != nil {
				return printable(err)
			}
			if pushed.Replaced != "" {
				cmd.PrintErrf("The tag has moved. It named %s.\n", termtext.Line(pushed.Replaced))
			}
			cmd.PrintErrf("Pushed %s, sha256 %s. To install it: agent add %s\n",
				sizeOf(module), module.Digest, pushed.Reference)
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s@%s\n", pushed.Reference, pushed.Digest)
			return err
		},
	}
	cmd.Flags().BoolVar(&network.PlainHTTP, "plain-http", false, plainHTTPHelp)
	cmd.Flags().BoolVar(&force, "force", false, "replace a version that is published with other bytes")
	return cmd
}
