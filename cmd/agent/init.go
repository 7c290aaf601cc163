package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
)

func newInitCommand() *cobra.Command {
	var user bool
	var file string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write an agent.toml with the guard, paths and secrets hooks on",
		Long:  "Writes agent.toml at the root of the project, and trusts what it wrote. It never replaces a file.",
		Example: `  agent init
  agent init --user`,
		Args: usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := refuseEmpty(cmd, "config"); err != nil {
				return err
			}
			path := cmp.Or(file, os.Getenv("AGENT_CONFIG"), filepath.Join(config.ProjectDir("."), config.FileName))
			if user {
				path, err = config.UserFile(os.Getenv)
				if err != nil {
					return usageError(err)
				}
			}
			names, err := config.Init(config.Options{}, path)
			if errors.Is(err, fs.ErrExist) {
				return usageError(err)
			} else if err != nil {
				return err
			}
			warnIfSetAside(cmd, path)
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s with %s on. agent check shows what loads.\n",
				termtext.Line(path), english.WordSeries(names, "and"))
			return err
		},
	}
	cmd.Flags().BoolVar(&user, "user", false, "write the user's file, which applies in every project")
	cmd.Flags().StringVar(&file, "config", "", "write this `FILE` instead (or set AGENT_CONFIG)")
	cmd.MarkFlagsMutuallyExclusive("user", "config")
	return cmd
}
