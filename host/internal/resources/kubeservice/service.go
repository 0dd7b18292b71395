package kubeservice

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func (k *Keeper) keepService(ctx context.Context, cidrs []netip.Prefix, enforce bool) error {
	services := k.options.Client.CoreV1().Services(metav1.NamespaceDefault)
	first := cidrs[0].Addr().Next()
	want := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"component": "apiserver", "provider": "kubernetes"},
		},
		Spec: corev1.ServiceSpec{
			Type:           corev1.ServiceTypeClusterIP,
			ClusterIP:      first.String(),
			IPFamilyPolicy: new(corev1.IPFamilyPolicySingleStack),
			Ports: []corev1.ServicePort{{
				Name: portName, Protocol: corev1.ProtocolTCP, Port: 443,
				TargetPort: intstr.FromInt32(int32(k.options.Listener.Port())),
			}},
		},
	}
	have, err := services.Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		held, _ := netip.ParseAddr(have.Spec.ClusterIP) // Someone may have made it headless.
		k.serviceIP.Store(&held)
	}
	switch {
	case apierrors.IsNotFound(err):
	case err != nil || !enforce:
		return err
	case have.Spec.ClusterIP != want.Spec.ClusterIP:
		// A cluster IP can't change, so the Service is made anew: but never given up for nothing.
		if err := k.options.Network.CheckFree(ctx, first); err != nil {
			return fmt.Errorf("the kubernetes Service can't move from %s to %s: %w", have.Spec.ClusterIP, first, err)
		}
		if err := services.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(have.UID))); err != nil {
			return err
		}
	case have.Spec.Type != want.Spec.Type || !equality.Semantic.DeepEqual(have.Spec.Ports, want.Spec.Ports):
		have.Spec.Type, have.Spec.Ports = want.Spec.Type, want.Spec.Ports
		_, err = services.Update(ctx, have, metav1.UpdateOptions{})
		return err
	default:
		return nil
	}
	_, err = services.Create(ctx, want, metav1.CreateOptions{})
	return err
}

func (k *Keeper) keepCIDR(ctx context.Context, cidrs []netip.Prefix, enforce bool) error {
	objects := k.options.Client.NetworkingV1().ServiceCIDRs()
	want := &networkingv1.ServiceCIDR{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, cidr := range cidrs {
		want.Spec.CIDRs = append(want.Spec.CIDRs, cidr.String())
	}
	have, err := objects.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		have, err = objects.Create(ctx, want, metav1.CreateOptions{})
	case err != nil || have.DeletionTimestamp != nil:
		return err
	case slices.Equal(have.Spec.CIDRs, want.Spec.CIDRs):
	case !enforce:
		return nil
	case slices.Equal(have.Spec.CIDRs, want.Spec.CIDRs[:1]):
		// Adding a family is the one change that the kind allows.
		have.Spec = want.Spec
		have, err = objects.Update(ctx, have, metav1.UpdateOptions{})
	default:
		if err = objects.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(have.UID))); err == nil {
			have, err = objects.Create(ctx, want, metav1.CreateOptions{})
		}
	}
	if err != nil {
		return err
	}
	ready := meta.FindStatusCondition(have.Status.Conditions, networkingv1.ServiceCIDRConditionReady)
	if ready != nil && ready.Status != metav1.ConditionUnknown {
		return nil
	}
	meta.SetStatusCondition(&have.Status.Conditions, metav1.Condition{
		Type: networkingv1.ServiceCIDRConditionReady, Status: metav1.ConditionTrue,
		Message: "Kubernetes default Service CIDR is ready",
	})
	_, err = objects.UpdateStatus(ctx, have, metav1.UpdateOptions{})
	return err
}
