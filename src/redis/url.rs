//! Where Redis is, and how to log in.

use std::format;
use std::string::String;
use std::vec::Vec;

use ::redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, ProtocolVersion, RedisConnectionInfo};

use super::RedisOptions;
use crate::config_error::ConfigError;
use crate::shared::RedisFailure;

const NOT_A_URL: ConfigError = ConfigError(
    "the backend must be `memory`, or a URL such as redis://HOST:PORT or redis+sentinel://HOST:PORT/PRIMARY_NAME",
);
const SENTINEL_PORT: u16 = 26_379;

/// A host and a port. A Unix socket has neither.
pub(super) type Address = (String, u16);

/// What the user said of Redis's whereabouts.
pub(super) struct Seeds {
    /// The servers to ask first: the one that was named, or the Sentinels.
    pub(super) addresses: Vec<Address>,
    /// What the Sentinels call the primary.
    pub(super) primary_name: Option<String>,
    info: ConnectionInfo,
    sentinel_login: RedisConnectionInfo,
}

fn address_of(info: &ConnectionInfo) -> Address {
    match info.addr() {
        ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => (host.clone(), *port),
        _ => Address::default(),
    }
}

impl Seeds {
    pub(super) fn of(info: ConnectionInfo, options: &RedisOptions) -> Result<Self, RedisFailure> {
        // Only with RESP3 does the client report a disconnection as it happens.
        let login = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let mut sentinel_login = RedisConnectionInfo::default().set_protocol(ProtocolVersion::RESP3);
        if let Some(password) = options.sentinel_password.as_deref().or(login.password()) {
            sentinel_login = sentinel_login.set_password(password);
        }
        let tcp = info.tcp_settings().clone().set_nodelay(true);
        let info = info.set_redis_settings(login).set_tcp_settings(tcp);
        #[cfg(feature = "tls")]
        let info = with_certificates(info, options)?;
        Ok(Self { addresses: [address_of(&info)].into(), primary_name: None, info, sentinel_login })
    }

    pub(super) fn parse(url: &str, options: &RedisOptions) -> Result<Self, RedisFailure> {
        let (scheme, rest) = url.trim().split_once(':').ok_or(NOT_A_URL)?;
        let scheme = scheme.to_ascii_lowercase();
        let plain = scheme.strip_suffix("+sentinel");
        if matches!(plain.unwrap_or(&scheme), "rediss" | "valkeys") && !cfg!(feature = "tls") {
            return Err(ConfigError("a rediss:// URL needs catraca's `tls` feature").into());
        }
        let info = |url: String| {
            ::redis::parse_redis_url(&url)
                .ok_or(NOT_A_URL)?
                .into_connection_info()
                .map_err(RedisFailure::from)
        };
        let Some(scheme) = plain else { return Self::of(info(format!("{scheme}:{rest}"))?, options) };

        // //[LOGIN@]HOST[:PORT][,HOST[:PORT]…]/NAME[/DATABASE]
        let (authority, path) =
            rest.strip_prefix("//").and_then(|rest| rest.split_once('/')).ok_or(NOT_A_URL)?;
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let (name, database) = path.split_once('/').unwrap_or((path, ""));
        let sentinels = hosts.split(',').map(str::trim).map(|host| {
            let has_port = host.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
            let port = if has_port { String::new() } else { format!(":{SENTINEL_PORT}") };
            info(format!("{scheme}://{login}{host}{port}/{database}"))
        });
        let sentinels = sentinels.collect::<Result<Vec<_>, _>>()?;
        let first = sentinels.first().filter(|_| !name.is_empty()).ok_or(NOT_A_URL)?;
        let addresses = sentinels.iter().map(address_of).collect();
        Ok(Self { addresses, primary_name: Some(name.into()), ..Self::of(first.clone(), options)? })
    }

    /// How to reach the server at an address, with the seed's TLS and login.
    pub(super) fn info_for(&self, address: &Address, is_sentinel: bool) -> ConnectionInfo {
        let mut place = self.info.addr().clone();
        match &mut place {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                (*host, *port) = address.clone();
            }
            _ if *address == Address::default() => {}
            other => *other = ConnectionAddr::Tcp(address.0.clone(), address.1),
        }
        let info = self.info.clone().set_addr(place);
        if is_sentinel { info.set_redis_settings(self.sentinel_login.clone()) } else { info }
    }
}

#[cfg(feature = "tls")]
fn with_certificates(info: ConnectionInfo, options: &RedisOptions) -> Result<ConnectionInfo, RedisFailure> {
    if !matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
        return Ok(info);
    }
    // The redis crate uses the process's provider, and rustls panics if two are linked and none was chosen. This
    // does nothing if the program has chosen.
    #[allow(
        deprecated,
        reason = "ring builds with a C compiler alone, and a program can install another first"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    if options.certificates.root_cert.is_none() && options.certificates.client_tls.is_none() {
        return Ok(info);
    }
    Ok(::redis::Client::build_with_tls(info, options.certificates.clone())?.get_connection_info().clone())
}
