package standin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// WebhookName is in the webhook's certificate, so that it can stand behind that Service.
const WebhookName = "hook.webhooks.svc"

// Webhook is an admission webhook whose path says how it answers.
type Webhook struct {
	Address string
	Identity
}

type verdict func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse

// verdicts holds the well-formed answers, by path.
var verdicts = map[string]verdict{
	"describe": func(r *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: true, Warnings: describe(r)}
	},
	"refuse": func(r *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Warnings: describe(r), Result: &metav1.Status{Code: http.StatusForbidden, Message: "refused"}}
	},
	"label":     patch(`[{"op": "add", "path": "/metadata/labels", "value": {"mutated": "true"}}]`),
	"replicas":  patch(`[{"op": "add", "path": "/spec/replicas", "value": 7}, {"op": "add", "path": "/spec/unknown", "value": 1}]`),
	"bad-patch": patch(`[{"op": "remove", "path": "/absent"}]`),
	"wrong-uid": func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: true, UID: "other"}
	},
}

// StartWebhook serves the verdicts, and three failures: /slow never answers, /garbage answers with
// what is no review, and /broken with a 500.
func StartWebhook(t testing.TB) Webhook {
	mux := http.NewServeMux()
	for path, decide := range verdicts {
		mux.Handle("POST /"+path, decide)
	}
	mux.HandleFunc("POST /slow", func(_ http.ResponseWriter, r *http.Request) {
		// A server notices that its client has gone only once it has read the body.
		_ = json.NewDecoder(r.Body).Decode(new(admissionv1.AdmissionReview))
		<-r.Context().Done()
	})
	mux.HandleFunc("POST /garbage", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_, _ = fmt.Fprint(w, "<html>")
	})
	mux.HandleFunc("POST /broken", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "out of order", http.StatusInternalServerError)
	})
	identity := NewIdentity(t, WebhookName)
	return Webhook{Address: serve(t, mux, identity, nil).String(), Identity: identity}
}

func (decide verdict) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
		return
	}
	response := decide(review.Request)
	if response.UID == "" {
		response.UID = review.Request.UID
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: &response})
}

func patch(operations string) verdict {
	return func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(operations)}
	}
}

// describe puts a review into warnings, which reach the client and so its transcript.
func describe(r *admissionv1.AdmissionRequest) []string {
	return []string{
		fmt.Sprintf("%s of %s/%s by %s, dryRun %t, options %s", r.Operation, r.Namespace, r.Name, r.UserInfo.Username, *r.DryRun, unquoted(r.Options.Raw)),
		fmt.Sprintf("sent as %v [%s] %v, asked as %v [%s] %v", r.Resource, r.SubResource, r.Kind, *r.RequestResource, r.RequestSubResource, *r.RequestKind),
		"object " + outline(r.Object),
		"old object " + outline(r.OldObject),
	}
}

// outline shows an object without what is random in it, and a connection's options whole.
func outline(object runtime.RawExtension) string {
	var parsed struct {
		metav1.TypeMeta
		Metadata *metav1.ObjectMeta
		Spec     struct{ Replicas json.Number }
	}
	if json.Unmarshal(object.Raw, &parsed) != nil || parsed.Metadata == nil {
		return unquoted(object.Raw)
	}
	metadata := parsed.Metadata
	return fmt.Sprintf("%s %s %s: labels %v, replicas [%s], has a uid %t, has a version %t, %d managers", parsed.APIVersion, parsed.Kind,
		metadata.Name, metadata.Labels, parsed.Spec.Replicas, metadata.UID != "", metadata.ResourceVersion != "", len(metadata.ManagedFields))
}

func unquoted(document []byte) string {
	if len(document) == 0 {
		return "none"
	}
	return strings.ReplaceAll(string(document), `"`, "")
}
