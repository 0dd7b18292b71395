package builtin

import (
	"k8s.io/kubernetes/pkg/registry/apps/controllerrevision"
	"k8s.io/kubernetes/pkg/registry/apps/daemonset"
	"k8s.io/kubernetes/pkg/registry/apps/deployment"
	"k8s.io/kubernetes/pkg/registry/apps/replicaset"
	"k8s.io/kubernetes/pkg/registry/apps/statefulset"
	"k8s.io/kubernetes/pkg/registry/autoscaling/horizontalpodautoscaler"
	"k8s.io/kubernetes/pkg/registry/batch/cronjob"
	"k8s.io/kubernetes/pkg/registry/batch/job"
	"k8s.io/kubernetes/pkg/registry/node/runtimeclass"
	"k8s.io/kubernetes/pkg/registry/policy/poddisruptionbudget"
	"k8s.io/kubernetes/pkg/registry/scheduling/priorityclass"
)

func (b *builder) apps() []row {
	return []row{
		{plural: "controllerrevisions", kind: "ControllerRevision", strategy: controllerrevision.Strategy},
		{
			plural: "daemonsets", kind: "DaemonSet", short: "ds", category: "all", strategy: daemonset.Strategy,
			status: daemonset.StatusStrategy,
		},
		{
			plural: "deployments", kind: "Deployment", short: "deploy", category: "all",
			strategy: deployment.Strategy, status: deployment.StatusStrategy,
			special: b.scalable("apps/v1", "apps/v1beta2", "apps/v1beta1"),
		},
		{
			plural: "replicasets", kind: "ReplicaSet", short: "rs", category: "all", attrs: replicaset.GetAttrs,
			strategy: replicaset.Strategy, status: replicaset.StatusStrategy,
			special: b.scalable("apps/v1", "apps/v1beta2"),
		},
		{
			plural: "statefulsets", kind: "StatefulSet", short: "sts", category: "all",
			strategy: statefulset.Strategy, status: statefulset.StatusStrategy,
			special: b.scalable("apps/v1", "apps/v1beta2", "apps/v1beta1"),
		},
	}
}

func autoscaling() []row {
	return []row{{
		plural: "horizontalpodautoscalers", kind: "HorizontalPodAutoscaler", short: "hpa", category: "all",
		strategy: horizontalpodautoscaler.Strategy, status: horizontalpodautoscaler.StatusStrategy,
	}}
}

func batch() []row {
	return []row{
		{
			plural: "cronjobs", kind: "CronJob", short: "cj", category: "all", strategy: cronjob.Strategy,
			status: cronjob.StatusStrategy,
		},
		{
			plural: "jobs", kind: "Job", category: "all", strategy: job.Strategy, status: job.StatusStrategy,
			attrs: job.GetAttrs, defaultsLabels: true, special: warnOfOrphans,
		},
	}
}

func policy() []row {
	return []row{{
		plural: "poddisruptionbudgets", kind: "PodDisruptionBudget", short: "pdb",
		strategy: poddisruptionbudget.Strategy, status: poddisruptionbudget.StatusStrategy,
	}}
}

func scheduling() []row {
	return []row{{
		plural: "priorityclasses", kind: "PriorityClass", short: "pc", strategy: priorityclass.Strategy,
		special: keepSystemClasses,
	}}
}

func runtimeClasses() []row {
	return []row{{plural: "runtimeclasses", kind: "RuntimeClass", strategy: runtimeclass.Strategy}}
}
