package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/author"
)

func newPushCommand() *cobra.Command {
	var network author.Network
	cmd := &cobra.Command{
		Use:   "push [MODULE|FOLDER] REFERENCE",
		Short: "Publish a hook to an OCI registry",
		Long: `Publishes a module as a Wasm OCI artifact, with the credentials of docker login. A folder (by
default this one) is built first. Without a tag, the manifest's version is the tag. Prints the
reference with its digest.`,
		Example: `  agent push oci://ghcr.io/acme/no-force-push
  agent push no-force-push.wasm oci://localhost:5000/no-force-push:1.0.0`,
		Args: usageArgs(cobra.RangeArgs(1, 2)),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			ctx, stop := untilInterrupted(cmd)
			defer stop()
			if len(args) == 1 {
				args = []string{".", args[0]}
			}
			if err := author.CheckReference(args[1]); err != nil {
				return usageError(err)
			}
			var module *author.Module
			if info, missing := os.Stat(args[0]); missing == nil && info.IsDir() {
				module, err = buildFolder(ctx, cmd, args[0])
			} else {
				module, err = fetchModule(cmd, network, args[0])
			}
			if err != nil {
				return err
			}
			done := showWait(cmd, "Pushing")
			reference, digest, err := network.Push(ctx, module, args[1])
			done()
			if err != nil {
				return printable(err)
			}
			cmd.PrintErrf("Pushed %s, sha256 %s. To install it: agent add %s\n", sizeOf(module), module.Digest, reference)
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s@%s\n", reference, digest)
			return err
		},
	}
	cmd.Flags().BoolVar(&network.PlainHTTP, "plain-http", false, plainHTTPHelp)
	return cmd
}
