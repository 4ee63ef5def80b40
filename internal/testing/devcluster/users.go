package devcluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

const openSearchSecurityAPI = "/_plugins/_security/api"

// User is a user with one role, which has the user's name.
type User struct {
	Name     string
	Password string
	Role     string // JSON, as the engine's role API takes it; it must grant something on an index
}

// AddUser adds a user to a secured engine, or changes a user's password. It returns the engine's URL with their credentials.
func (e *Engine) AddUser(ctx context.Context, user User) (string, error) {
	address, err := url.Parse(e.URL)
	if err != nil {
		return "", err
	}
	address.User = url.UserPassword(user.Name, user.Password)
	if e.users == nil {
		return address.String(), e.putUser(ctx, user)
	}
	err = e.users.add(user)
	if err != nil {
		return "", err
	}
	return address.String(), await(ctx, nil, func(ctx context.Context) error {
		grants, err := call(ctx, http.MethodGet, address.String()+"/_security/user/_privileges", "")
		if err == nil && !gjson.Get(grants, "indices.0").Exists() {
			return errors.New("the role has not been loaded")
		}
		return err
	})
}

// RemoveUser removes what AddUser added through the engine's API. Files go when their engine is stopped.
func (e *Engine) RemoveUser(ctx context.Context, name string) error {
	if e.users != nil {
		return nil
	}
	e.changingUsers.Lock()
	defer e.changingUsers.Unlock()
	api, err := e.userAPI(ctx)
	if err != nil {
		return err
	}
	userErr := change(ctx, http.MethodDelete, api.users+name, "")
	roleErr := change(ctx, http.MethodDelete, api.roles+name, "")
	return errors.Join(userErr, roleErr)
}

type userAPI struct{ roles, users, rolesField string }

func (e *Engine) userAPI(ctx context.Context) (userAPI, error) {
	facts, err := e.Facts(ctx)
	if facts.Elasticsearch {
		return userAPI{e.URL + "/_security/role/", e.URL + "/_security/user/", "roles"}, err
	}
	base := e.URL + openSearchSecurityAPI
	return userAPI{base + "/roles/", base + "/internalusers/", "opendistro_security_roles"}, err
}

func (e *Engine) putUser(ctx context.Context, user User) error {
	e.changingUsers.Lock()
	defer e.changingUsers.Unlock()
	api, err := e.userAPI(ctx)
	if err != nil {
		return err
	}
	err = change(ctx, http.MethodPut, api.roles+user.Name, user.Role)
	if err != nil {
		return err
	}
	return change(ctx, http.MethodPut, api.users+user.Name, fmt.Sprintf(`{"password":%q,%q:[%q]}`, user.Password, api.rolesField, user.Name))
}

// change repeats a request that meets a conflict. OpenSearch keeps all users in one document,
// and its API can work from an outdated copy even after the last change has been answered.
func change(ctx context.Context, method, url, body string) error {
	var last error
	err := await(ctx, nil, func(ctx context.Context) error {
		_, last = call(ctx, method, url, body)
		if last != nil && strings.Contains(last.Error(), "version conflict") {
			return last
		}
		return nil
	})
	if err != nil {
		return err
	}
	return last
}

// fileUsers keeps Elasticsearch's users in its files, because the test distribution's API for them does not work.
type fileUsers struct {
	node  *Node
	mu    sync.Mutex
	users map[string]User // with the passwords hashed
}

func (f *fileUsers) add(user User) (err error) {
	user.Password, err = hashPassword(user.Password)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.users[user.Name] = user
	var roles, members, passwords []string
	for name, u := range f.users {
		roles = append(roles, name+": "+strings.ReplaceAll(u.Role, "\n", " "))
		members = append(members, name+":"+name)
		passwords = append(passwords, name+":"+u.Password)
	}
	return errors.Join(
		f.node.writeConfig("roles.yml", roles...),
		f.node.writeConfig("users_roles", members...),
		f.node.writeConfig("users", passwords...),
	)
}
