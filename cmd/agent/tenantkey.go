package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/server"
	"github.com/wasmhooks/wasmhooks/store"
)

func (c *tenantCommand) key() *cobra.Command {
	cmd := c.withJSON(&cobra.Command{
		Use:   "key",
		Short: "Show which keys encrypt tenants' secrets; or make or rotate one",
		Long: `Shows each key's id, and how many secrets it encrypts. A key is 32 bytes in hex or base64. Several are
separated by lines or commas, the newest last. A server reads its key file again at each use, but needs
a restart for AGENT_SECRETS_KEY.`,
		Example: "  agent tenant key\n  agent tenant key rotate",
		Args:    usageArgs(cobra.NoArgs),
		RunE:    c.withDirectory(c.printKeys),
	})
	cmd.AddCommand(&cobra.Command{
		Use:     "new",
		Short:   "Print a new key, and change nothing",
		Example: "  agent tenant key new >> secrets.key",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), store.NewSecretsKey())
			return err
		},
	}, &cobra.Command{
		Use:   "rotate",
		Short: "Encrypt every secret with a new key, while the server runs",
		Long: "An SQLite database that has its own key file adds a key to it. Otherwise the new key is the last\n" +
			"of those that this command is given, and every replica must have it already.",
		Example: "  agent tenant key rotate",
		Args:    usageArgs(cobra.NoArgs),
		RunE: c.withDirectory(func(cmd *cobra.Command, d server.Directory, _ string) error {
			return rotateKey(cmd, d, false)
		}),
	}, c.resetKey())
	return cmd
}

func (c *tenantCommand) resetKey() *cobra.Command {
	var sure bool
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Go on without a key that is lost for good",
		Long: "Deletes the secrets that no key at hand opens, and then rotates. Hooks that are granted one\n" +
			"block their events until the tenant puts it again. The audit trail has their names.",
		Example: "  agent tenant key reset --delete-secrets",
		Args:    usageArgs(cobra.NoArgs),
		RunE: c.withDirectory(func(cmd *cobra.Command, d server.Directory, _ string) error {
			if !sure {
				return usageError(errors.New("this deletes the secrets whose key is missing, " +
					"which agent tenant key counts: pass --delete-secrets if that key is lost for good"))
			}
			return rotateKey(cmd, d, true)
		}),
	}
	cmd.Flags().BoolVar(&sure, "delete-secrets", false, "confirm that they are to be deleted")
	return cmd
}

func rotateKey(cmd *cobra.Command, d server.Directory, dropLost bool) error {
	rotation, err := d.RotateKey(cmd.Context(), dropLost)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Every secret has the key %s. Back it up; earlier keys open only earlier backups.", rotation.Key)
	if dropLost {
		text = "Deleted " + english.Plural(rotation.Lost, "secret", "") + ". " + text
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), text)
	return err
}

func warnOfPlainSecrets(cmd *cobra.Command, database *store.Store) {
	status, _ := database.KeyStatus(cmd.Context()) // the counts need no key
	if plain := status.Secrets[""]; plain > 0 {
		warn(cmd, "this database has "+english.Plural(plain, "unencrypted secret", "")+". A server encrypts them when "+
			"it starts; with PostgreSQL, give it --secrets-key-file with a key from agent tenant key new")
	}
}

func (c *tenantCommand) printKeys(cmd *cobra.Command, d server.Directory, _ string) error {
	status, err := d.Store.KeyStatus(cmd.Context())
	if err != nil {
		return err
	}
	rows := []string{"KEY\tSECRETS\tSTATE"}
	if plain := status.Secrets[""]; plain > 0 {
		rows = append(rows, fmt.Sprintf("-\t%d\tnot encrypted", plain))
	}
	listed := map[string]bool{"": true}
	for _, id := range slices.Concat(status.Held, slices.Sorted(maps.Keys(status.Secrets)), []string{status.Current}) {
		state := "missing"
		if slices.Contains(status.Held, id) {
			state = "in " + status.Place
		}
		if id == status.Current {
			state = "current, " + state
		}
		if !listed[id] {
			rows = append(rows, fmt.Sprintf("%s\t%d\t%s", id, status.Secrets[id], state))
		}
		listed[id] = true
	}
	return c.print(cmd, status, rows...)
}
