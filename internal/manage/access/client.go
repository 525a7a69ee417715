package access

import (
	"context"
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
)

// Client calls the routes. A refusal comes back as a [*manage.Error].
type Client struct{ Service *manage.Client }

// Create makes a named token.
func (c Client) Create(ctx context.Context, who httpapi.Caller) (grant Grant, err error) {
	err = c.Service.Call(ctx, http.MethodPost, tokensPath, who, &grant)
	return grant, err
}

// Tokens returns the named tokens, revoked ones too, oldest first.
func (c Client) Tokens(ctx context.Context) ([]Token, error) {
	var list tokenList
	err := c.Service.Call(ctx, http.MethodGet, tokensPath, nil, &list)
	return list.Tokens, err
}

// Revoke ends a named token.
func (c Client) Revoke(ctx context.Context, name string) error {
	if !goodName().MatchString(name) { // It might not even be one step of a path.
		return errNoSuchToken(name)
	}
	return c.Service.Call(ctx, http.MethodPost, tokensPath+"/"+name+"/revoke", nil, nil)
}

// Link returns a sign-in link. With no role it has manage, or the caller's if that is less.
func (c Client) Link(ctx context.Context, role httpapi.Role) (made Link, err error) {
	err = c.Service.Call(ctx, http.MethodPost, linksPath, linkRequest{role}, &made)
	return made, err
}
