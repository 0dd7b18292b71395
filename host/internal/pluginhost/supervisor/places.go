package supervisor

// Locate returns the path of the executable that a plugin's `use` stands for.
func Locate(use, pluginDir string) (string, error) { return lookUp("bulkhead-"+use, pluginDir) }

// OpenScratch makes a private folder. If the process is killed before remove, the next host's start removes it.
func OpenScratch() (path string, remove func(), err error) {
	dir, err := openSocketDir()
	if err != nil {
		return "", nil, err
	}
	return dir.path, func() { _ = dir.close() }, nil
}
