//! The process that holds a named socket.

#[derive(Clone, Copy)]
pub struct SocketHolder {
    /// Unknown while so many have asked that the holder's backlog is full.
    pub uid: Option<u32>,
    pub pid: Option<u32>,
}
