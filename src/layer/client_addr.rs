use core::net::{IpAddr, Ipv6Addr, SocketAddr};
use core::ops::Deref;
use std::vec::Vec;

use http::{Extensions, Request};
use ipnet::IpNet;

use crate::config_error::ConfigError;

/// How far back a chain of trusted proxies is followed.
const MAX_HOPS: usize = 32;

/// The client's address as a key, which the client cannot choose.
///
/// It is the socket's peer, unless the peer is a proxy that you [trust](Self::trust). An IPv6 address
/// counts as its /64, which one client often holds whole, and an IPv4-mapped one as its IPv4 address.
///
/// ```
/// use axum::extract::ConnectInfo;
/// use catraca::ClientAddr;
///
/// let client = ClientAddr::from_extension::<ConnectInfo<_>>().trust(["10.0.0.0/8", "::1"])?;
/// # Ok::<(), catraca::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct ClientAddr {
    peer: fn(&Extensions) -> Option<SocketAddr>,
    proxies: Vec<IpNet>,
}

impl ClientAddr {
    /// Finds the socket's peer with this function, as tonic's `TcpConnectInfo` needs.
    pub fn new(peer: fn(&Extensions) -> Option<SocketAddr>) -> Self {
        Self { peer, proxies: Vec::new() }
    }

    /// Finds the socket's peer in the request's extension of type `T`, such as axum's `ConnectInfo`.
    pub fn from_extension<T: Deref<Target = SocketAddr> + Send + Sync + 'static>() -> Self {
        Self::new(|extensions| extensions.get::<T>().map(|peer| **peer))
    }

    /// Believes the `X-Forwarded-For` entries that these proxies add. Each is an address or a network.
    ///
    /// # Errors
    /// If one is neither.
    pub fn trust(mut self, proxies: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, ConfigError> {
        for proxy in proxies {
            let text = proxy.as_ref().trim();
            let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            self.proxies.push(unmapped(network.map_err(|_| {
                ConfigError(
                    "a trusted proxy must be an address or a network, such as 192.0.2.7 or 10.0.0.0/8",
                )
            })?));
        }
        Ok(self)
    }

    /// The request's key. Requests whose peer is unknown all get `::`, and so share one limit.
    pub fn of<B>(&self, request: &Request<B>) -> IpAddr {
        let Some(peer) = (self.peer)(request.extensions()) else { return Ipv6Addr::UNSPECIFIED.into() };
        let mut client = peer.ip().to_canonical();
        if self.trusts(client) {
            // Each proxy appends its own peer, so only a run of trusted hops from the right is believed.
            let lines = request.headers().get_all("x-forwarded-for").into_iter().rev();
            let hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')).take(MAX_HOPS);
            for hop in hops.map(<[u8]>::trim_ascii).filter(|hop| !hop.is_empty()).map_while(address) {
                client = hop.to_canonical();
                if !self.trusts(client) {
                    break;
                }
            }
        }
        match client {
            IpAddr::V4(_) => client,
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        }
    }

    fn trusts(&self, address: IpAddr) -> bool {
        self.proxies.iter().any(|network| network.contains(&address))
    }
}

/// Peers are compared as IPv4, so a network of IPv4-mapped addresses must be too.
fn unmapped(network: IpNet) -> IpNet {
    match (network.addr().to_canonical(), network.prefix_len().checked_sub(96)) {
        (address @ IpAddr::V4(_), Some(prefix)) => IpNet::new(address, prefix).unwrap_or(network),
        _ => network,
    }
}

/// An address, perhaps in brackets, perhaps with a port.
fn address(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?;
    let bare = hop.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(hop);
    bare.parse().or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip())).ok()
}
