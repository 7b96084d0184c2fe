package chart

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"sync/atomic"
	"text/template"
	"time"
)

// certificate has the fields of Sprig's.
type certificate struct{ Cert, Key string }

var renders atomic.Int64

// lookAlikes stand in for functions that take a tenth of a second each. A check compares results and never uses them.
func lookAlikes() template.FuncMap {
	pem := func(label string) string {
		return "-----BEGIN " + label + "-----\n" + base64.StdEncoding.EncodeToString([]byte(rand.Text())) + "\n-----END " + label + "-----\n"
	}
	pair := func(...any) certificate { return certificate{pem("CERTIFICATE"), pem("RSA PRIVATE KEY")} }
	// The part after the salt depends on the password alone, so a new salt can be told from a new password.
	bcrypt := func(password string) string {
		sum := sha256.Sum256([]byte(password))
		return "$2a$10$" + rand.Text()[:22] + hex.EncodeToString(sum[:])[:31]
	}
	// Two renders are never at the same time, or even on the same day.
	now := time.Now().Add(time.Duration(renders.Add(1)) * (25*time.Hour + time.Minute + time.Second))
	return template.FuncMap{
		"genCA": pair, "genCAWithKey": pair, "genSelfSignedCert": pair, "genSelfSignedCertWithKey": pair, "genSignedCert": pair, "genSignedCertWithKey": pair,
		"genPrivateKey": func(string) string { return pem("PRIVATE KEY") },
		"buildCustomCert": func(cert, key string) certificate {
			c, _ := base64.StdEncoding.DecodeString(cert)
			k, _ := base64.StdEncoding.DecodeString(key)
			return certificate{string(c), string(k)}
		},
		"bcrypt":   bcrypt,
		"htpasswd": func(user, password string) string { return user + ":" + bcrypt(password) },
		"now":      func() time.Time { return now },
	}
}
