// Package extension is a real extension server, built on k8s.io/apiserver. It knows no user of its
// own: it learns whom to trust from the cluster, and asks the cluster about each request.
package extension

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	apiopenapi "k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/client-go/util/cert"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// Server keeps its port, certificate and widgets from one Start to the next.
type Server struct {
	// CA verifies the serving certificate, which is for the Service's name alone.
	CA   []byte
	Port int

	key        []byte
	kubeconfig string
	shelf      *shelf
	stop       func() error
}

// New returns a server for NAME.NAMESPACE.svc that reaches its cluster through a kubeconfig file.
func New(serviceHost, kubeconfig string) (*Server, error) {
	chain, key, err := cert.GenerateSelfSignedCertKey(serviceHost, nil, nil)
	return &Server{CA: chain, key: key, kubeconfig: kubeconfig, shelf: newShelf()}, err
}

// Start listens on loopback, and serves in the background.
func (s *Server) Start() error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: s.Port})
	if err != nil {
		return err
	}
	s.Port = listener.Addr().(*net.TCPAddr).Port
	generic, err := s.build(listener)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- generic.PrepareRun().RunWithContext(ctx) }()
	s.stop = func() error {
		cancel()
		return <-ended
	}
	return nil
}

// Stop returns when the server has ended. It does nothing if that is not running.
func (s *Server) Stop() error {
	stop := s.stop
	if s.stop = nil; stop == nil {
		return nil
	}
	return stop()
}

func (s *Server) build(listener net.Listener) (*server.GenericAPIServer, error) {
	scheme, version := runtime.NewScheme(), Widgets.GroupVersion()
	for _, name := range []string{version.Version, runtime.APIVersionInternal} {
		scheme.AddKnownTypes(schema.GroupVersion{Group: version.Group, Version: name}, &Widget{}, &WidgetList{})
	}
	metav1.AddToGroupVersion(scheme, version)
	metav1.AddToGroupVersion(scheme, metav1.Unversioned)
	codecs := serializer.NewCodecFactory(scheme)

	config := server.NewConfig(codecs)
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	config.OpenAPIConfig = server.DefaultOpenAPIConfig(definitions, apiopenapi.NewDefinitionNamer(scheme))
	config.OpenAPIV3Config = server.DefaultOpenAPIV3Config(definitions, apiopenapi.NewDefinitionNamer(scheme))
	config.ShutdownWatchTerminationGracePeriod = config.RequestTimeout
	config.BuildHandlerChainFunc = func(api http.Handler, config *server.Config) http.Handler {
		return server.DefaultBuildHandlerChain(withSubresources(api), config)
	}

	serving := options.NewSecureServingOptions().WithLoopback()
	serving.Listener = listener
	var err error
	if serving.ServerCert.GeneratedCert, err = dynamiccertificates.NewStaticCertKeyContent("serving", s.CA, s.key); err != nil {
		return nil, err
	}
	if err := serving.ApplyTo(&config.SecureServing, &config.LoopbackClientConfig); err != nil {
		return nil, err
	}
	authentication, authorization := options.NewDelegatingAuthenticationOptions(), options.NewDelegatingAuthorizationOptions()
	authentication.RemoteKubeConfigFile, authorization.RemoteKubeConfigFile = s.kubeconfig, s.kubeconfig
	if err := errors.Join(
		authentication.ApplyTo(&config.Authentication, config.SecureServing, config.OpenAPIConfig),
		authorization.ApplyTo(&config.Authorization),
	); err != nil {
		return nil, err
	}

	generic, err := config.Complete(nil).New("extension", server.NewEmptyDelegate())
	if err != nil {
		return nil, err
	}
	group := server.NewDefaultAPIGroupInfo(version.Group, scheme, metav1.ParameterCodec, codecs)
	group.PrioritizedVersions = []schema.GroupVersion{version}
	group.VersionedResourcesStorageMap[version.Version] = map[string]rest.Storage{Widgets.Resource: s.shelf}
	return generic, generic.InstallAPIGroup(&group)
}

// withSubresources adds two to every widget: whoami answers with the user, and exec upgrades to
// SPDY and echoes each stream.
func withSubresources(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path.Base(r.URL.Path) {
		case "whoami":
			user, _ := request.UserFrom(r.Context())
			_ = json.NewEncoder(w).Encode(user) // The client checks what it gets.
		case "exec":
			connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
				go func() {
					<-replied
					_, _ = io.Copy(stream, stream)
					_ = stream.Close()
				}()
				return nil
			})
			if connection != nil {
				<-connection.CloseChan()
			}
		default:
			api.ServeHTTP(w, r)
		}
	})
}
