package transcript

import (
	"crypto/tls"
	"fmt"
	"net/http"
)

// AddCertificate lets a step say "cert name".
func (s *Session) AddCertificate(name string, certificate tls.Certificate) {
	transport := s.client.Transport.(*http.Transport).Clone()
	transport.TLSClientConfig.Certificates = []tls.Certificate{certificate}
	transport.TLSNextProto = nil // The clone's would share the original's HTTP/2 connections.
	client := *s.client
	client.Transport = transport
	if s.certified == nil {
		s.certified = map[string]*http.Client{}
	}
	s.certified[name] = &client
}

func (s *Session) send(step *Step, request *http.Request) (*http.Response, error) {
	if step.cert == "" {
		return s.client.Do(request)
	}
	client := s.certified[step.cert]
	if client == nil {
		return nil, fmt.Errorf("the test has no certificate %q", step.cert)
	}
	return client.Do(request)
}
