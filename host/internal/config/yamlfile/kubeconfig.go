package yamlfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

// kubeconfigEntry is a cluster, a user, a context or an extension.
type kubeconfigEntry struct {
	Name    string
	Cluster struct {
		Server string
		Proxy  string `json:"proxy-url"`
		CAFile string `json:"certificate-authority"`
	}
	User struct {
		CertFile  string `json:"client-certificate"`
		KeyFile   string `json:"client-key"`
		TokenFile string
	}
}

// CheckKubeconfig goes before client-go is given a kubeconfig's path. That would drop a second document,
// and its errors quote URLs, keys that stand in the place of a path, and every user if two share a name.
func CheckKubeconfig(path string) error {
	content, err := Read(path)
	if err != nil || content == nil {
		return err
	}
	var file struct{ Clusters, Users []kubeconfigEntry }
	if err := json.Unmarshal(content, &file); err != nil {
		return err
	}
	folder := filepath.Dir(path)
	return cmp.Or(checkEntries("clusters", file.Clusters, folder), checkEntries("users", file.Users, folder))
}

func checkEntries(list string, entries []kubeconfigEntry, folder string) error {
	seen := map[string]bool{}
	for i, entry := range entries {
		if seen[entry.Name] {
			return fmt.Errorf("%s: two are named %s; keep one", list, configdecode.Quote(entry.Name))
		}
		seen[entry.Name] = true
		err := cmp.Or(
			checkURL("server", entry.Cluster.Server),
			checkURL("proxy-url", entry.Cluster.Proxy),
			checkNamedFile("certificate-authority", entry.Cluster.CAFile, folder),
			checkNamedFile("client-certificate", entry.User.CertFile, folder),
			checkNamedFile("client-key", entry.User.KeyFile, folder),
			checkNamedFile("tokenFile", entry.User.TokenFile, folder),
		)
		if err != nil {
			return fmt.Errorf("%s[%d]: %w", list, i, err)
		}
	}
	return nil
}

func checkURL(key, text string) error {
	if configdecode.Quote(text) == fmt.Sprintf("%q", text) {
		return nil // Whatever is wrong with it, client-go can say.
	}
	address, err := url.Parse(text)
	if err != nil || address.Host == "" ||
		address.Scheme != "https" && address.Scheme != "http" && address.Scheme != "socks5" {
		return fmt.Errorf("%s must be a URL such as https://HOST:PORT/PATH; "+
			"in a password, write @, /, ?, # and %% as %%40, %%2F, %%3F, %%23 and %%25", key)
	}
	return nil
}

// checkNamedFile leaves a missing file to client-go, which minds only those of the context in use.
func checkNamedFile(key, path, folder string) error {
	if err := textfile.CheckPath(path); err != nil {
		return fmt.Errorf("%s %w", key, err)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(folder, path)
	}
	content, _ := os.ReadFile(path)
	if text, _ := textfile.Decode(content); !bytes.Equal(text, content) {
		return fmt.Errorf("%s %s has a byte order mark, which a file that a kubeconfig names can't have; "+
			"save it as plain UTF-8", key, path)
	}
	return nil
}
