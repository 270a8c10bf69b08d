//! The only code that contacts a server: one GET, with no proxy, redirect or credentials.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use ureq::{Agent, Error};

use crate::snapshot::{Attempt, Reason, Why};

const TIMEOUT: Duration = Duration::from_secs(2);
/// vLLM's metrics take about 50 KiB for each replica.
const MAX_BODY_BYTES: u64 = 4 << 20;

pub const SLOW: Why = Why::new(
    Reason::TimedOut,
    "it did not answer within 2 s; it may be reading a long prompt, or need a restart",
);
const TOO_LONG: Why =
    Why::new(Reason::Failed, "its answer is over 4 MiB; check what listens on its port");
const NOT_HTTP: Why = Why::new(
    Reason::Failed,
    "it does not answer in plain HTTP; serve TLS from a proxy in front of it",
);
const REFUSED: Why = Why::new(Reason::Failed, "it refused the connection; check the firewall");

pub enum Answer {
    Body(String),
    /// Any status but 200.
    Status(u16),
}

pub fn get(address: SocketAddr, path: &str) -> Attempt<Answer> {
    request(address, path).map_err(|error| match error {
        Error::Timeout(_) => SLOW,
        Error::BodyExceedsLimit(_) => TOO_LONG,
        Error::Io(error) if error.kind() == ErrorKind::ConnectionRefused => REFUSED,
        _ => NOT_HTTP,
    })
}

/// Makes the request on a new connection, as llama-server ties up a thread for each connection that
/// stays open.
fn request(address: SocketAddr, path: &str) -> Result<Answer, Error> {
    let config = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(TIMEOUT))
        .user_agent(concat!("gputop/", env!("CARGO_PKG_VERSION")));
    let mut response = config.build().new_agent().get(format!("http://{address}{path}")).call()?;
    if response.status() != 200 {
        return Ok(Answer::Status(response.status().as_u16()));
    }
    let body = response.body_mut().with_config().limit(MAX_BODY_BYTES).read_to_vec()?;
    Ok(Answer::Body(String::from_utf8_lossy(&body).into()))
}
