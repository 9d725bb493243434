//! Who is calling: `Authorization: Bearer ACCOUNT.KEY`, or `ACCOUNT.KEY.N` for a key with its own limit.

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use catraca::FixedWindow;

use crate::answer::rejected;

/// The rule for a key's own limit of N, if the policy allows that one.
pub type OwnLimit = fn(u64) -> Option<FixedWindow>;

#[derive(Clone, Debug)]
pub struct Caller {
    pub account: String,
    pub api_key: String,
    pub own_limit: Option<FixedWindow>,
}

impl Caller {
    fn parse(header: &str, own_limit: OwnLimit) -> Option<Self> {
        let (_, token) =
            header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))?;
        let (account, api_key, own_limit) = match token.trim().split('.').collect::<Vec<_>>()[..] {
            [account, api_key] => (account, api_key, None),
            [account, api_key, figure] => (account, api_key, Some(own_limit(figure.parse().ok()?)?)),
            _ => return None,
        };
        let is_name = |name: &str| !name.is_empty() && !name.contains(char::is_whitespace);
        (is_name(account) && is_name(api_key)).then(|| Self {
            account: account.into(),
            api_key: api_key.into(),
            own_limit,
        })
    }
}

pub async fn authenticate(
    State(own_limit): State<OwnLimit>,
    mut request: Request,
    next: axum::middleware::Next,
) -> Response {
    let header = request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    let Some(caller) = header.and_then(|header| Caller::parse(header, own_limit)) else {
        return ([(WWW_AUTHENTICATE, "Bearer")], rejected(401, "UNAUTHORIZED")).into_response();
    };
    request.extensions_mut().insert(caller);
    next.run(request).await
}
