version: "2"

run:
  timeout: 30m

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      # These tests hand responses to helpers and to other goroutines, where the linter loses them.
      - {path: (sdk/delegate/client|test/e2e/aggregation)_test\.go, linters: [bodyclose]}
      - {path: (_test\.go$|^test/), linters: [lll]} # A table of cases reads best with a case a line.
  settings:
    lll: {line-length: 120, tab-width: 4}
    misspell:
      ignore-rules: [creater] # Kubernetes' own spelling, as in runtime.ObjectCreater.
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      checks: [all, -QF1008] # Naming an embedded field is often the clearer way.
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-naming
        - name: exported
          arguments: [disableStutteringCheck, disableChecksOnMethods]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: var-naming
          arguments: [[], [], [{skipPackageNameChecks: true}]]
    depguard:
      rules:
        # What makes an object valid is imported from Kubernetes; the server around it is ours.
        # The longer match wins, so the registry is denied whole and its strategies allowed by name.
        machinery:
          list-mode: lax
          files: ["!${config-path}/test/**"]
          deny:
            - {pkg: k8s.io/apiserver/pkg/server, desc: &ours "import Kubernetes' rules, not its server machinery"}
            - {pkg: k8s.io/apiserver/pkg/endpoints$, desc: *ours}
            - {pkg: k8s.io/apiserver/pkg/endpoints/discovery, desc: *ours}
            - {pkg: k8s.io/apiserver/pkg/endpoints/handlers, desc: *ours}
            - {pkg: k8s.io/apiserver/pkg/registry/generic$, desc: *ours}
            - {pkg: k8s.io/apiserver/pkg/registry/generic/registry, desc: *ours}
            - {pkg: k8s.io/apiserver/pkg/storage/cacher, desc: *ours}
            - {pkg: k8s.io/apiserver/pkg/storage/etcd3, desc: *ours}
            - {pkg: k8s.io/apiserver/pkg/storage/storagebackend, desc: *ours}
            - {pkg: k8s.io/apiserver/pkg/util/flowcontrol, desc: *ours}
            - {pkg: k8s.io/kubernetes/pkg/registry/, desc: *ours}
            - {pkg: k8s.io/kubernetes/pkg/controlplane, desc: *ours}
            - {pkg: k8s.io/kubernetes/pkg/kubeapiserver$, desc: *ours}
            - {pkg: k8s.io/kubernetes/cmd, desc: *ours}
            - {pkg: k8s.io/apiextensions-apiserver/pkg/apiserver$, desc: *ours}
            - {pkg: k8s.io/apiextensions-apiserver/pkg/cmd, desc: *ours}
            - {pkg: k8s.io/apiextensions-apiserver/pkg/controller/, desc: *ours}
            - {pkg: k8s.io/kube-aggregator/pkg/apiserver, desc: *ours}
            - {pkg: k8s.io/kube-aggregator/pkg/cmd, desc: *ours}
            - {pkg: k8s.io/kube-aggregator/pkg/controllers, desc: *ours}
            - {pkg: k8s.io/kube-aggregator/pkg/registry/apiservice/, desc: *ours}
          allow:
            - k8s.io/apiserver/pkg/server/dynamiccertificates$
            - k8s.io/apiserver/pkg/server/options/encryptionconfig$
            - k8s.io/apiserver/pkg/server/options/encryptionconfig/metrics$
            - k8s.io/apiserver/pkg/server/options/authenticationconfig/metrics$
            - k8s.io/apiserver/pkg/server/options/authorizationconfig/metrics$
            - k8s.io/apiserver/pkg/endpoints/handlers/fieldmanager$
            - k8s.io/kubernetes/pkg/controlplane/apiserver/admission$
            - k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder$
            - k8s.io/kubernetes/pkg/registry/admissionregistration/mutatingadmissionpolicy$
            - k8s.io/kubernetes/pkg/registry/admissionregistration/mutatingadmissionpolicybinding$
            - k8s.io/kubernetes/pkg/registry/admissionregistration/mutatingwebhookconfiguration$
            - k8s.io/kubernetes/pkg/registry/admissionregistration/resolver$
            - k8s.io/kubernetes/pkg/registry/admissionregistration/validatingadmissionpolicy$
            - k8s.io/kubernetes/pkg/registry/admissionregistration/validatingadmissionpolicybinding$
            - k8s.io/kubernetes/pkg/registry/admissionregistration/validatingwebhookconfiguration$
            - k8s.io/kubernetes/pkg/registry/apps/controllerrevision$
            - k8s.io/kubernetes/pkg/registry/apps/daemonset$
            - k8s.io/kubernetes/pkg/registry/apps/deployment$
            - k8s.io/kubernetes/pkg/registry/apps/replicaset$
            - k8s.io/kubernetes/pkg/registry/apps/statefulset$
            - k8s.io/kubernetes/pkg/registry/authentication/selfsubjectreview$
            - k8s.io/kubernetes/pkg/registry/authentication/tokenreview$
            - k8s.io/kubernetes/pkg/registry/authorization/localsubjectaccessreview$
            - k8s.io/kubernetes/pkg/registry/authorization/selfsubjectaccessreview$
            - k8s.io/kubernetes/pkg/registry/authorization/selfsubjectrulesreview$
            - k8s.io/kubernetes/pkg/registry/authorization/subjectaccessreview$
            - k8s.io/kubernetes/pkg/registry/autoscaling/horizontalpodautoscaler$
            - k8s.io/kubernetes/pkg/registry/batch/cronjob$
            - k8s.io/kubernetes/pkg/registry/batch/job$
            - k8s.io/kubernetes/pkg/registry/certificates/certificates$
            - k8s.io/kubernetes/pkg/registry/certificates/clustertrustbundle$
            - k8s.io/kubernetes/pkg/registry/certificates/podcertificaterequest$
            - k8s.io/kubernetes/pkg/registry/coordination/lease$
            - k8s.io/kubernetes/pkg/registry/coordination/leasecandidate$
            - k8s.io/kubernetes/pkg/registry/core/componentstatus$
            - k8s.io/kubernetes/pkg/registry/core/configmap$
            - k8s.io/kubernetes/pkg/registry/core/endpoint$
            - k8s.io/kubernetes/pkg/registry/core/event$
            - k8s.io/kubernetes/pkg/registry/core/limitrange$
            - k8s.io/kubernetes/pkg/registry/core/namespace$
            - k8s.io/kubernetes/pkg/registry/core/node$
            - k8s.io/kubernetes/pkg/registry/core/persistentvolume$
            - k8s.io/kubernetes/pkg/registry/core/persistentvolumeclaim$
            - k8s.io/kubernetes/pkg/registry/core/pod$
            - k8s.io/kubernetes/pkg/registry/core/pod/rest$
            - k8s.io/kubernetes/pkg/registry/core/podtemplate$
            - k8s.io/kubernetes/pkg/registry/core/replicationcontroller$
            - k8s.io/kubernetes/pkg/registry/core/resourcequota$
            - k8s.io/kubernetes/pkg/registry/core/secret$
            - k8s.io/kubernetes/pkg/registry/core/service$
            - k8s.io/kubernetes/pkg/registry/core/serviceaccount$
            - k8s.io/kubernetes/pkg/registry/discovery/endpointslice$
            - k8s.io/kubernetes/pkg/registry/flowcontrol/flowschema$
            - k8s.io/kubernetes/pkg/registry/flowcontrol/prioritylevelconfiguration$
            - k8s.io/kubernetes/pkg/registry/networking/ingress$
            - k8s.io/kubernetes/pkg/registry/networking/ingressclass$
            - k8s.io/kubernetes/pkg/registry/networking/ipaddress$
            - k8s.io/kubernetes/pkg/registry/networking/networkpolicy$
            - k8s.io/kubernetes/pkg/registry/networking/servicecidr$
            - k8s.io/kubernetes/pkg/registry/node/runtimeclass$
            - k8s.io/kubernetes/pkg/registry/policy/poddisruptionbudget$
            - k8s.io/kubernetes/pkg/registry/rbac/clusterrole$
            - k8s.io/kubernetes/pkg/registry/rbac/clusterrole/policybased$
            - k8s.io/kubernetes/pkg/registry/rbac/clusterrolebinding$
            - k8s.io/kubernetes/pkg/registry/rbac/clusterrolebinding/policybased$
            - k8s.io/kubernetes/pkg/registry/rbac/role$
            - k8s.io/kubernetes/pkg/registry/rbac/role/policybased$
            - k8s.io/kubernetes/pkg/registry/rbac/rolebinding$
            - k8s.io/kubernetes/pkg/registry/rbac/rolebinding/policybased$
            - k8s.io/kubernetes/pkg/registry/rbac/validation$
            - k8s.io/kubernetes/pkg/registry/resource/deviceclass$
            - k8s.io/kubernetes/pkg/registry/resource/devicetaintrule$
            - k8s.io/kubernetes/pkg/registry/resource/resourceclaim$
            - k8s.io/kubernetes/pkg/registry/resource/resourceclaimtemplate$
            - k8s.io/kubernetes/pkg/registry/resource/resourceslice$
            - k8s.io/kubernetes/pkg/registry/scheduling/podgroup$
            - k8s.io/kubernetes/pkg/registry/scheduling/priorityclass$
            - k8s.io/kubernetes/pkg/registry/scheduling/workload$
            - k8s.io/kubernetes/pkg/registry/storage/csidriver$
            - k8s.io/kubernetes/pkg/registry/storage/csinode$
            - k8s.io/kubernetes/pkg/registry/storage/csistoragecapacity$
            - k8s.io/kubernetes/pkg/registry/storage/storageclass$
            - k8s.io/kubernetes/pkg/registry/storage/volumeattachment$
            - k8s.io/kubernetes/pkg/registry/storage/volumeattributesclass$
            - k8s.io/kubernetes/pkg/registry/storagemigration/storagemigration$
        host:
          list-mode: lax
          files: ["${config-path}/host/**"]
          deny:
            - {pkg: github.com/bulkhead-project/bulkhead/plugins, desc: the host reaches plugins only through the SDK's contracts}
            - {pkg: go.etcd.io, desc: &client storage clients belong in storage plugins}
            - {pkg: github.com/jackc, desc: *client}
            - {pkg: modernc.org/sqlite, desc: *client}
        # The host's areas import downward only. Each denies the whole host, and allows itself and those
        # below it, so a package outside every area can't be imported at all.
        area-cli:
          list-mode: lax
          files: ["${config-path}/host/internal/cli/**"]
          deny:
            - {pkg: github.com/bulkhead-project/bulkhead/host/internal/, desc: "every package of the host belongs to an area"}
          allow:
            - github.com/bulkhead-project/bulkhead/host/internal/cli
            - github.com/bulkhead-project/bulkhead/host/internal/server
            - github.com/bulkhead-project/bulkhead/host/internal/resources
            - github.com/bulkhead-project/bulkhead/host/internal/api
            - github.com/bulkhead-project/bulkhead/host/internal/access
            - github.com/bulkhead-project/bulkhead/host/internal/objects
            - github.com/bulkhead-project/bulkhead/host/internal/pluginhost
            - github.com/bulkhead-project/bulkhead/host/internal/config
            - github.com/bulkhead-project/bulkhead/host/internal/version
        area-server:
          list-mode: lax
          files: ["${config-path}/host/internal/server/**"]
          deny:
            - {pkg: github.com/bulkhead-project/bulkhead/host/internal/, desc: "server composes the host, and knows no command"}
          allow:
            - github.com/bulkhead-project/bulkhead/host/internal/server
            - github.com/bulkhead-project/bulkhead/host/internal/resources
            - github.com/bulkhead-project/bulkhead/host/internal/api
            - github.com/bulkhead-project/bulkhead/host/internal/access
            - github.com/bulkhead-project/bulkhead/host/internal/objects
            - github.com/bulkhead-project/bulkhead/host/internal/pluginhost
            - github.com/bulkhead-project/bulkhead/host/internal/config
            - github.com/bulkhead-project/bulkhead/host/internal/version
        area-resources:
          list-mode: lax
          files: ["${config-path}/host/internal/resources/**"]
          deny:
            - {pkg: github.com/bulkhead-project/bulkhead/host/internal/, desc: "resources says what is served, and knows nothing of how the host is composed"}
          allow:
            - github.com/bulkhead-project/bulkhead/host/internal/resources
            - github.com/bulkhead-project/bulkhead/host/internal/api
            - github.com/bulkhead-project/bulkhead/host/internal/access
            - github.com/bulkhead-project/bulkhead/host/internal/objects
            - github.com/bulkhead-project/bulkhead/host/internal/pluginhost
            - github.com/bulkhead-project/bulkhead/host/internal/config
            - github.com/bulkhead-project/bulkhead/host/internal/version
        area-api:
          list-mode: lax
          files: ["${config-path}/host/internal/api/**"]
          deny:
            - {pkg: github.com/bulkhead-project/bulkhead/host/internal/, desc: "api is the HTTP machinery, and knows no kind"}
          allow:
            - github.com/bulkhead-project/bulkhead/host/internal/api
            - github.com/bulkhead-project/bulkhead/host/internal/access
            - github.com/bulkhead-project/bulkhead/host/internal/objects
            - github.com/bulkhead-project/bulkhead/host/internal/pluginhost
            - github.com/bulkhead-project/bulkhead/host/internal/config
            - github.com/bulkhead-project/bulkhead/host/internal/version
        area-access:
          list-mode: lax
          files: ["${config-path}/host/internal/access/**"]
          deny:
            - {pkg: github.com/bulkhead-project/bulkhead/host/internal/, desc: "access imports only config; it reads objects through the API, like any client"}
          allow:
            - github.com/bulkhead-project/bulkhead/host/internal/access
            - github.com/bulkhead-project/bulkhead/host/internal/config
            - github.com/bulkhead-project/bulkhead/host/internal/version
        area-objects:
          list-mode: lax
          files: ["${config-path}/host/internal/objects/**"]
          deny:
            - {pkg: github.com/bulkhead-project/bulkhead/host/internal/, desc: "objects imports only config; it knows no HTTP, no user and no process"}
          allow:
            - github.com/bulkhead-project/bulkhead/host/internal/objects
            - github.com/bulkhead-project/bulkhead/host/internal/config
            - github.com/bulkhead-project/bulkhead/host/internal/version
        area-pluginhost:
          list-mode: lax
          files: ["${config-path}/host/internal/pluginhost/**"]
          deny:
            - {pkg: github.com/bulkhead-project/bulkhead/host/internal/, desc: "pluginhost imports only config; it knows no Kubernetes rules"}
            - {pkg: k8s.io/, desc: "pluginhost knows no Kubernetes rules"}
          allow:
            - github.com/bulkhead-project/bulkhead/host/internal/pluginhost
            - github.com/bulkhead-project/bulkhead/host/internal/config
            - github.com/bulkhead-project/bulkhead/host/internal/version
        area-config:
          list-mode: lax
          files: ["${config-path}/host/internal/config/**"]
          deny:
            - {pkg: github.com/bulkhead-project/bulkhead/host/internal/, desc: "config imports no other area, since all of them read it"}
          allow:
            - github.com/bulkhead-project/bulkhead/host/internal/config
            - github.com/bulkhead-project/bulkhead/host/internal/version
        area-version:
          list-mode: lax
          files: ["${config-path}/host/internal/version/**"]
          deny:
            - {pkg: github.com/bulkhead-project/bulkhead/host/internal/, desc: "version is a leaf"}
          allow:
            - github.com/bulkhead-project/bulkhead/host/internal/version
        sdk:
          list-mode: lax
          files: ["${config-path}/sdk/**"]
          deny:
            - {pkg: k8s.io/client-go, desc: it would make every plugin several times larger; use sdk/kube}
            - {pkg: k8s.io/kubernetes, desc: it would force replace directives on every plugin author}
            - {pkg: github.com/bulkhead-project/bulkhead/host, desc: &alone the SDK stands alone}
            - {pkg: github.com/bulkhead-project/bulkhead/plugins, desc: *alone}
        plugins:
          list-mode: lax
          files: ["${config-path}/plugins/**"]
          deny:
            - {pkg: github.com/bulkhead-project/bulkhead/host, desc: a plugin knows only the SDK}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
