package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bulkhead-project/bulkhead/host/internal/cli/storageadmin"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/backup"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

// stream is the FILE that stands for standard input or output.
const stream = "-"

func backupCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write all data, at one revision, to a file, and its key to another",
		Long: `Write all data, at one revision, to FILE, and the cluster key to FILE.key. The server may be running
or stopped.

FILE holds the Secrets, the CA and the ServiceAccount keys, sealed by that key. Keep the two files apart: a restore
needs both, and whoever has both has the cluster. FILE.key only gains keys, so it still opens earlier backups.

FILE never replaces a backup of another cluster. With - it goes to standard output, and no key is written unless
--key-file says where.`,
		Example: "  bulkhead storage backup --config config.yaml cluster.backup\n" +
			"  bulkhead storage backup --config config.yaml - | gzip > cluster.backup.gz",
	}
	keyFile := command.Flags().String("key-file", "", "write the cluster key to `PATH`, instead of FILE.key")
	return withFile(command, process, func(ctx context.Context, path string, settings *config.Settings) error {
		job := &backupJob{Options: offlineOptions(process, settings), keyFile: *keyFile}
		if path != stream {
			job.keyFile = cmp.Or(*keyFile, backup.KeyFile(path))
		}
		if err := job.check(path, process.Stdout); err != nil {
			return err
		}
		report, name := process.Stdout, path
		var saved *backup.Backup
		var err error
		if path == stream {
			report, name = process.Stderr, "standard output"
			saved, err = job.toStream(ctx, process.Stdout)
		} else {
			saved, err = job.toFile(ctx, path)
		}
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(report, "wrote %s: %d keys at revision %d, of cluster %s in data directory %s\n%s\n",
			name, saved.Keys, saved.Revision, saved.Cluster.ID, settings.DataDir, job.keyAdvice(saved))
		return err
	})
}

// backupJob takes the cluster key from the data directory, since no server gives it out.
type backupJob struct {
	storageadmin.Options
	// keyFile is empty if the key is not to be written.
	keyFile string
	running bool
	// carried is the keyring of a backup of a stopped server, which may have been made for it alone.
	carried *keyring.Keys
}

func (j *backupJob) check(path string, stdout io.Writer) (err error) {
	if file, ok := stdout.(*os.File); ok && path == stream && isTerminal(file) {
		return errors.New("standard output is a terminal; redirect it, or name a file")
	}
	if j.keyFile != "" {
		key, _ := filepath.Abs(j.keyFile) // With no working directory, nothing is written anyway.
		if data, _ := filepath.Abs(path); key == data || j.keyFile == stream {
			return errors.New("--key-file must name a file, and another than the backup")
		}
		if err := backup.CheckKeyFile(j.keyFile); err != nil {
			return err
		}
	}
	if j.running, err = datadir.InUse(j.Settings.DataDir); err != nil {
		return fmt.Errorf("reading the data directory: %w", err)
	}
	if j.running {
		return j.Keys().Check()
	}
	return nil
}

func (j *backupJob) toFile(ctx context.Context, path string) (*backup.Backup, error) {
	return backup.Save(ctx, path, func(output *os.File) error {
		if err := j.share(output); err != nil {
			return err
		}
		return j.write(ctx, output)
	}, j.keepKey)
}

func (j *backupJob) toStream(ctx context.Context, output io.Writer) (*backup.Backup, error) {
	saved, err := backup.Stream(ctx, output, func(output io.Writer) error { return j.write(ctx, output) })
	if err != nil {
		return nil, err
	}
	return saved, j.keepKey(saved)
}

func (j *backupJob) share(file *os.File) error {
	return storageadmin.ShareWithOwner(file, j.Settings.DataDir)
}

func (j *backupJob) write(ctx context.Context, output io.Writer) (err error) {
	dataDir := j.Settings.DataDir
	if !j.running {
		j.carried, err = storageadmin.Backup(ctx, j.Options, output, j.keyFile != "")
		return err
	}
	if record, _ := datadir.Read(dataDir); record.Use != "" { // A store in memory has none.
		j.Opened(record.Backend)
	}
	content, err := callServer(ctx, dataDir, http.MethodPost, routes.BackupPath, nil)
	if err != nil {
		return fmt.Errorf("data directory %s is in use, but no server on it gave a backup: %w", dataDir, err)
	}
	defer func() { _ = content.Close() }()
	if _, err := io.Copy(output, content); err != nil {
		return fmt.Errorf("the backup was cut off, and no file was written (the server's log may say why): %w", err)
	}
	return nil
}

// keepKey fails a backup that nobody is known to be able to open.
func (j *backupJob) keepKey(saved *backup.Backup) (err error) {
	if saved.Keyring == nil {
		return saved.KeyringError
	}
	var key keyring.Key
	if j.carried != nil {
		key, _ = j.carried.Current(keyring.Cluster)
	} else if key, err = j.Keys().KeyFor(saved.Keyring); err != nil {
		return err
	}
	if _, err := saved.Keyring.Open(key); err != nil || j.keyFile == "" {
		return err
	}
	if err := backup.SaveKey(j.keyFile, key, j.share); err != nil {
		return fmt.Errorf("writing the backup's key: %w", err)
	}
	return nil
}

func (j *backupJob) keyAdvice(saved *backup.Backup) string {
	if saved.Keyring == nil {
		return "it holds none of the cluster's keys, and no cluster key seals its Secrets: guard it"
	}
	advice := fmt.Sprintf("its key, %s, is in %s; a restore needs both, and together they reveal everything, "+
		"so keep the two apart", saved.Keyring.ClusterKey, cmp.Or(j.keyFile, keyring.KeyFile(j.Settings.DataDir)))
	if saved.Exposed > 0 {
		advice += fmt.Sprintf("\neven alone it reveals %d Secrets, which the store keeps in the clear "+
			"(see encryption.sealSecrets): guard it", saved.Exposed)
	}
	return advice
}

// isTerminal tells a terminal from /dev/null, which is a device too.
func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
