package main

type unit string

// Only for perSecond is more better. Milliseconds are one operation's median, seconds a whole load's.
const (
	perSecond    unit = "/s"
	milliseconds unit = " ms"
	seconds      unit = " s"
	mebibytes    unit = " MiB"
)

// workload is a row of the report.
type workload struct {
	// key names its folder of profiles.
	key, name string
	unit      unit
	// target is how many times better than kube-apiserver Bulkhead is to be. 1 means no worse.
	target float64
}

var (
	start         = workload{"start", "Start to ready, empty store", milliseconds, 5}
	idleMemory    = workload{"idle", "Idle memory", mebibytes, 1.25}
	createPod     = workload{"create", "Create a Pod, protobuf, 32 clients", perSecond, 2}
	patchPod      = workload{"patch", "Strategic patch of a Pod, 32 clients", perSecond, 2}
	getPod        = workload{"get", "Get a Pod, 32 clients", perSecond, 2.5}
	getPodAlone   = workload{"get-alone", "Get a Pod, 1 client", milliseconds, 1.5}
	firstList     = workload{"list-first", "List 10,000 Pods as JSON, first time", seconds, 1}
	listJSON      = workload{"list-json", "The same, repeated, 2 clients", perSecond, 5}
	listProtobuf  = workload{"list-protobuf", "The same as protobuf", perSecond, 3}
	listByLabel   = workload{"list-label", "List 1% of them by label, 8 clients", perSecond, 5}
	podMemory     = workload{"pod-memory", "Memory after those", mebibytes, 2}
	applyPod      = workload{"apply", "Server-side apply to a Pod, 32 clients", perSecond, 1}
	renewLease    = workload{"lease", "Renew a Lease, 32 clients", perSecond, 1}
	fanOut        = workload{"watch", "1,000 ConfigMap events to each of 500 watchers", seconds, 3}
	createService = workload{"service", "Create a NodePort Service, 32 clients", perSecond, 3}
	listReleases  = workload{"secret-list", "List 10 of 1,000 sealed 10 KB Secrets by label, as Helm does, 8 clients", perSecond, 1}
	installCRDs   = workload{"crd", "Install a 12 KB CRD and create its first object, 500 times, 8 clients", seconds, 5}
	crdMemory     = workload{"crd-memory", "Memory with those 500 CRDs", mebibytes, 3}
	createCustom  = workload{"custom-create", "Create a custom object, 32 clients", perSecond, 1}
	patchCustom   = workload{"custom-patch", "Merge patch of a custom object, 32 clients", perSecond, 1}
	envtestCycle  = workload{"envtest", "envtest's Start and Stop", milliseconds, 5}
)

func (w workload) show(value float64) string { return number(value) + string(w.unit) }
