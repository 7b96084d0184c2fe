package sandbox

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// environment resolves the first container's variables as a kubelet does when it creates the container.
// It shares no code with Lockstep's own reading of pod specs, which it is there to check.
func (p *simulatedPod) environment(ctx context.Context) ([]string, error) {
	var env []string
	container := p.pod.Spec.Containers[0]
	for _, from := range container.EnvFrom {
		var data map[string]string
		var err error
		if ref := from.SecretRef; ref != nil {
			data, err = p.secret(ctx, ref.Name, ref.Optional)
		} else if ref := from.ConfigMapRef; ref != nil {
			data, err = p.configMap(ctx, ref.Name, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env = append(env, from.Prefix+key+"="+value)
		}
	}
	for _, variable := range container.Env {
		data, key, optional := map[string]string{"": variable.Value}, "", (*bool)(nil)
		var err error
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
			key, optional = from.SecretKeyRef.Key, from.SecretKeyRef.Optional
			data, err = p.secret(ctx, from.SecretKeyRef.Name, optional)
		} else if from != nil && from.ConfigMapKeyRef != nil {
			key, optional = from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional
			data, err = p.configMap(ctx, from.ConfigMapKeyRef.Name, optional)
		}
		if err != nil {
			return nil, err
		}
		if value, ok := data[key]; ok {
			env = append(env, variable.Name+"="+value)
		} else if optional == nil || !*optional {
			return nil, fmt.Errorf("no key %s", key)
		}
	}
	for _, volume := range p.pod.Spec.Volumes {
		if source := volume.Secret; source != nil {
			if _, err := p.secret(ctx, source.SecretName, source.Optional); err != nil {
				return nil, err
			}
		}
	}
	return env, nil
}

func (p *simulatedPod) secret(ctx context.Context, name string, optional *bool) (map[string]string, error) {
	secret, err := p.cluster.Client.CoreV1().Secrets(p.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data, nil
}

func (p *simulatedPod) configMap(ctx context.Context, name string, optional *bool) (map[string]string, error) {
	configMap, err := p.cluster.Client.CoreV1().ConfigMaps(p.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	return configMap.Data, nil
}

func unlessOptional(err error, optional *bool) error {
	if apierrors.IsNotFound(err) && optional != nil && *optional {
		return nil
	}
	return err
}
