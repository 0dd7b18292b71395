package traffic

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

const tokenAnnotation = "token"

func nameOf(key string) string { return key[strings.Index(key, "/")+1:] }

// stamp makes token the object's whole value.
func stamp(object runtime.Object, token string) {
	switch object := object.(type) {
	case *corev1.ServiceAccount:
		object.ImagePullSecrets = []corev1.LocalObjectReference{{Name: token}}
	case *corev1.Service:
		object.Annotations = map[string]string{tokenAnnotation: token}
	}
}

// contents puts an answer in the history's terms.
func contents(answer runtime.Object) (objects []history.Object, revision int64) {
	switch answer := answer.(type) {
	case *corev1.ServiceAccount:
		return []history.Object{fromAccount(answer)}, revisionOf(answer.ResourceVersion)
	case *corev1.Service:
		return []history.Object{fromService(answer)}, revisionOf(answer.ResourceVersion)
	case *corev1.ServiceAccountList:
		for i := range answer.Items {
			objects = append(objects, fromAccount(&answer.Items[i]))
		}
	case *corev1.ServiceList:
		for i := range answer.Items {
			objects = append(objects, fromService(&answer.Items[i]))
		}
	}
	if list, ok := answer.(metav1.ListInterface); ok {
		revision = revisionOf(list.GetResourceVersion())
	}
	return objects, revision
}

func fromAccount(account *corev1.ServiceAccount) history.Object {
	var tokens []string
	for _, secret := range account.ImagePullSecrets {
		tokens = append(tokens, secret.Name)
	}
	return history.Object{Key: history.Accounts + "/" + account.Name, Revision: revisionOf(account.ResourceVersion), Value: strings.Join(tokens, " ")}
}

func fromService(service *corev1.Service) history.Object {
	addresses := []string{service.Spec.ClusterIP}
	for _, port := range service.Spec.Ports {
		if port.NodePort != 0 {
			addresses = append(addresses, strconv.Itoa(int(port.NodePort)))
		}
	}
	return history.Object{
		Key: history.Services + "/" + service.Name, Revision: revisionOf(service.ResourceVersion),
		Value: service.Annotations[tokenAnnotation], Addresses: addresses,
	}
}

// revisionOf gives 0 for what is no number, which the checkers then reject.
func revisionOf(resourceVersion string) int64 {
	revision, _ := strconv.ParseInt(resourceVersion, 10, 64)
	return revision
}
