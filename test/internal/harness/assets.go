package harness

import "fmt"

// FillAssets runs `bulkhead envtest`, which puts Bulkhead into dir as kube-apiserver and etcd.
func FillAssets(dir string) error {
	result, err := Command{Program: "bulkhead", Args: []string{"envtest", dir}}.Run()
	if err == nil && (result.ExitCode != 0 || result.Stdout != dir+"\n") {
		err = fmt.Errorf("bulkhead envtest %s gave %+v", dir, result)
	}
	return err
}
