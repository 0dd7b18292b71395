package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// release is a Spec with the executable that was found for it.
type release struct {
	Spec
	executable *executable
}

// maxNameBytes keeps a slot's socket path within the kernel's limit.
const maxNameBytes = 32

// plainName admits no path separator, so that `use` can't lead out of the searched folders.
var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

func (s Spec) locate(pluginDir string) (string, error) {
	if !plainName.MatchString(s.Name) || len(s.Name) > maxNameBytes {
		return "", fmt.Errorf("its key under plugins must be at most %d letters, digits, '.', '_' and '-'",
			maxNameBytes)
	}
	if !plainName.MatchString(s.Use) {
		return "", fmt.Errorf("plugins.%s.use must be a plugin's name, such as storage-etcd: "+
			"to choose a folder, set pluginDir", s.Name)
	}
	return Locate(s.Use, pluginDir)
}

func openRelease(spec Spec, pluginDir string, dir *socketDir) (*release, error) {
	path, err := spec.locate(pluginDir)
	if err != nil {
		return nil, err
	}
	executable, err := openExecutable(path, spec.SHA256, dir)
	if err != nil {
		return nil, err
	}
	return &release{Spec: spec, executable: executable}, nil
}

func (r *release) close() { r.executable.close() }

// Locate returns the path of the executable that a plugin's `use` stands for.
func Locate(use, pluginDir string) (string, error) { return lookUp("bulkhead-"+use, pluginDir) }

// lookUp never searches PATH or the working directory, where others may be able to write. A file
// that is there but unusable is an error, since passing over it would run another version unnoticed.
func lookUp(file, pluginDir string) (string, error) {
	dirs, err := searchedDirs(pluginDir)
	if err != nil {
		return "", err
	}
	for _, dir := range dirs {
		path := filepath.Join(dir, file)
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		switch info, err := os.Stat(path); {
		case err != nil:
			return "", err
		case !info.Mode().IsRegular():
			return "", fmt.Errorf("%s is not a file", path)
		case info.Mode().Perm()&0o111 == 0:
			return "", fmt.Errorf("%s is not executable: run chmod +x on it", path)
		}
		return path, nil
	}
	return "", fmt.Errorf("there is no %s in %s: install it there, or set pluginDir to the folder that has it",
		file, strings.Join(dirs, " or "))
}

func searchedDirs(pluginDir string) ([]string, error) {
	var dirs []string
	if pluginDir != "" {
		absolute, err := filepath.Abs(pluginDir)
		if err != nil {
			return nil, fmt.Errorf("pluginDir: %w", err)
		}
		dirs = append(dirs, absolute)
	}
	host, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("cannot find the host's own executable: %w", err)
	}
	// This fails if an upgrade has removed the host's file, whose folder is still the right one.
	if resolved, err := filepath.EvalSymlinks(host); err == nil {
		host = resolved
	}
	return slices.Compact(append(dirs, filepath.Dir(host))), nil
}
