package routes

import (
	"crypto/hmac"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/access/revocation"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
)

const (
	// CertificatesPath takes a POST of a ProvenOrder, and answers with an Issued.
	CertificatesPath = "/bulkhead/v1/certificates"
	// RevocationsPath lists them at a GET. It takes a POST of a RevokeRequest, and answers with the new one.
	RevocationsPath = "/bulkhead/v1/revocations"

	maxOrderBytes = 256 << 10
)

// ProvenOrder is a pki.Order in JSON, with the pki.Proof of those very bytes.
type ProvenOrder struct {
	Order []byte `json:"order"`
	Proof string `json:"proof"`
}

// Issued is a new certificate.
type Issued struct {
	pki.Login
	Expires time.Time `json:"expires"`
}

// RevokeRequest names whose certificates are to end.
type RevokeRequest struct {
	User string `json:"user"`
}

func (rt router) serveIssue(w http.ResponseWriter, r *http.Request) {
	issued, err := rt.issue(r)
	if err != nil {
		respond.Error(w, r, err)
		return
	}
	writeJSON(w, r, issued)
}

func (rt router) issue(r *http.Request) (*Issued, error) {
	proven, err := readBody[ProvenOrder](r)
	if err != nil {
		return nil, err
	}
	proof, err := pki.Proof(datadir.PKI(rt.settings.DataDir), proven.Order)
	if err != nil || !rt.settings.Authentication.OwnCA || !hmac.Equal([]byte(proof), []byte(proven.Proof)) {
		return nil, apierrors.NewForbidden(schema.GroupResource{Group: ownGroup, Resource: "certificates"}, "",
			errors.New("they are issued only to whoever can read the data directory; run the command on that host"))
	}
	var order pki.Order
	if err := json.Unmarshal(proven.Order, &order); err != nil {
		return nil, apierrors.NewBadRequest("the order is not valid JSON: " + err.Error())
	}
	// A revocation that another host has just taken must be among the marks.
	if err := rt.Revocations.Read(r.Context()); err != nil {
		return nil, apierrors.NewServiceUnavailable(err.Error())
	}
	keys := rt.Certificates()
	cert, err := keys.Fill(order, rt.ServiceIPs())
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	subject := cert.Subject.String()
	audit.AddAuditAnnotation(r.Context(), ownGroup+"/issued", subject)
	rt.Logger.Info("issued a certificate", "subject", subject, "expires", cert.NotAfter, "by", requester(r))
	return &Issued{Login: keys.Login(cert, rt.Port.External(rt.settings)), Expires: cert.NotAfter}, nil
}

func (rt router) serveRevocations(w http.ResponseWriter, r *http.Request) {
	if err := rt.Revocations.Read(r.Context()); err != nil {
		respond.Error(w, r, apierrors.NewServiceUnavailable(err.Error()))
		return
	}
	writeJSON(w, r, rt.Revocations.All())
}

func (rt router) serveRevoke(w http.ResponseWriter, r *http.Request) {
	revoked, err := rt.revoke(r)
	if err != nil {
		respond.Error(w, r, err)
		return
	}
	writeJSON(w, r, revoked)
}

func (rt router) revoke(r *http.Request) (revoked revocation.Revocation, _ error) {
	asked, err := readBody[RevokeRequest](r)
	if err != nil {
		return revoked, err
	}
	if err := pki.CheckUser(asked.User); err != nil {
		return revoked, apierrors.NewBadRequest(err.Error())
	}
	audit.AddAuditAnnotation(r.Context(), ownGroup+"/revoked", asked.User)
	if revoked, err = rt.Revocations.Revoke(r.Context(), asked.User, requester(r)); err != nil {
		return revoked, apierrors.NewServiceUnavailable(err.Error() + "; it is safe to revoke again")
	}
	rt.Logger.Info("revoked a user's certificates", "user", revoked.User, "by", revoked.By)
	_ = rt.ClientFiles.Renew() // So that the very next command works. The loop reports a failure.
	return revoked, nil
}

func requester(r *http.Request) string {
	who, _ := request.UserFrom(r.Context()) // The chain lets no request through without one.
	return who.GetName()
}

func readBody[Body any](r *http.Request) (body Body, _ error) {
	decoder := json.NewDecoder(io.LimitReader(r.Body, maxOrderBytes))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, apierrors.NewBadRequest("reading the request's JSON: " + err.Error())
	}
	return body, nil
}
