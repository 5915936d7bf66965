//! Owned ODBC handles. odbc-api's own panic when they are dropped after a cut connection.
#![allow(unsafe_code)]

use std::ptr::{null_mut, without_provenance_mut};
use std::rc::Rc;
use std::sync::OnceLock;

use odbc_api::handles::{Environment, SqlResult};
use odbc_api::sys::{
    self, AttrOdbcVersion, DriverConnectOption, HandleType, InfoType, Pointer, SqlReturn,
};

use super::diagnostic::Diagnostic;

unsafe extern "system" {
    /// odbc-sys declares the attribute as an enum, which has none of IBM's.
    fn SQLSetConnectAttr(
        connection: sys::HDbc,
        attribute: i32,
        value: Pointer,
        length: i32,
    ) -> SqlReturn;
}

pub struct Handle {
    pub raw: sys::Handle,
    kind: HandleType,
}

impl Handle {
    /// # Safety
    /// `parent` is a live handle of the kind above `kind`, and outlives the result.
    pub unsafe fn allocate(kind: HandleType, parent: sys::Handle) -> Result<Self, Diagnostic> {
        let mut raw = sys::Handle::null();
        // SAFETY: the caller vouches for `parent`, and `raw` can be written.
        match unsafe { sys::SQLAllocHandle(kind, parent, &mut raw) } {
            SqlReturn::SUCCESS | SqlReturn::SUCCESS_WITH_INFO => Ok(Self { raw, kind }),
            _ => Err(Diagnostic::unusable("the driver cannot allocate a handle")),
        }
    }

    /// `outcome` is that of the latest call on this handle.
    pub fn check(&self, outcome: SqlReturn) -> Result<(), Diagnostic> {
        match outcome {
            SqlReturn::SUCCESS | SqlReturn::SUCCESS_WITH_INFO | SqlReturn::NO_DATA => Ok(()),
            _ => Err(self.diagnostic()),
        }
    }

    /// The first error of the latest call, or else its first warning.
    pub fn diagnostic(&self) -> Diagnostic {
        let records: Vec<_> = (1..=16).map_while(|number| self.record(number)).collect();
        let first = records
            .iter()
            .find(|record| !record.state.starts_with("01"))
            .or(records.first());
        first
            .cloned()
            .unwrap_or_else(|| Diagnostic::unusable("the driver has failed, and gives no reason"))
    }

    fn record(&self, number: i16) -> Option<Diagnostic> {
        let mut state = [0; 6];
        let mut code = 0;
        let mut message = [0; 2048];
        let mut length = 0;
        let state_at = state.as_mut_ptr();
        let message_at = message.as_mut_ptr();
        let room = message.len() as i16;
        // SAFETY: the handle is live, a state has five characters and a NUL, and the message's size is given.
        let outcome = unsafe {
            sys::SQLGetDiagRec(
                self.kind,
                self.raw,
                number,
                state_at,
                &mut code,
                message_at,
                room,
                &mut length,
            )
        };
        matches!(outcome, SqlReturn::SUCCESS | SqlReturn::SUCCESS_WITH_INFO).then(|| Diagnostic {
            state: until_nul(&state),
            code,
            message: until_nul(&message),
        })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is live and never used again, and its statements, which keep it alive, are gone.
        // Either call may fail on a broken connection, which only leaks the handle.
        unsafe {
            if self.kind == HandleType::Dbc {
                let _ = sys::SQLDisconnect(self.raw.as_hdbc());
            }
            let _ = sys::SQLFreeHandle(self.kind, self.raw);
        }
    }
}

pub fn until_nul(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

/// A connection, which its statements share.
#[derive(Clone)]
pub struct ConnectionHandle(pub Rc<Handle>);

impl ConnectionHandle {
    pub fn new() -> Result<Self, Diagnostic> {
        static ENVIRONMENT: OnceLock<Option<Shared>> = OnceLock::new();
        struct Shared(Environment);
        // SAFETY: the driver manager locks an environment itself, and its diagnostics are never read.
        unsafe impl Sync for Shared {}

        let environment = ENVIRONMENT.get_or_init(|| match Environment::new() {
            SqlResult::Success(made) if !made.declare_version(AttrOdbcVersion::Odbc3).is_err() => {
                Some(Shared(made))
            }
            _ => None,
        });
        let environment = environment
            .as_ref()
            .ok_or_else(|| Diagnostic::unusable("the ODBC driver manager cannot start"))?;
        // SAFETY: the environment lives as long as the process.
        unsafe { Handle::allocate(HandleType::Dbc, environment.0.as_raw().as_handle()) }
            .map(|handle| Self(Rc::new(handle)))
    }

    pub fn set(&self, attribute: Attribute, value: usize) -> Result<(), Diagnostic> {
        // SAFETY: the handle is live, and each of these attributes takes a number in place of a pointer.
        self.0.check(unsafe {
            SQLSetConnectAttr(
                self.0.raw.as_hdbc(),
                attribute as i32,
                without_provenance_mut(value),
                0,
            )
        })
    }

    pub fn connect(&self, text: &str) -> Result<(), Diagnostic> {
        let length = i16::try_from(text.len()).unwrap_or(i16::MAX);
        // Some drivers read up to a NUL whatever the length, and some write the completed string whatever its room.
        let text = format!("{text}\0");
        let mut completed = [0; 4096];
        let mut completed_length = 0;
        let raw = self.0.raw.as_hdbc();
        let room = completed.len() as i16;
        let no_prompt = DriverConnectOption::NoPrompt;
        // SAFETY: the handle is live, and both buffers are at least as long as is said.
        self.0.check(unsafe {
            sys::SQLDriverConnect(
                raw,
                null_mut(),
                text.as_ptr(),
                length,
                completed.as_mut_ptr(),
                room,
                &mut completed_length,
                no_prompt,
            )
        })
    }

    pub fn info(&self, which: TextInfo) -> Result<String, Diagnostic> {
        let which = match which {
            TextInfo::Quote => InfoType::IdentifierQuoteChar,
            TextInfo::DriverName => InfoType::DriverName,
        };
        let mut text = [0; 256];
        let mut length = 0;
        // SAFETY: the handle is live, and the answer is text, for which the buffer's size is given.
        self.0.check(unsafe {
            sys::SQLGetInfo(
                self.0.raw.as_hdbc(),
                which,
                text.as_mut_ptr().cast(),
                text.len() as i16,
                &mut length,
            )
        })?;
        Ok(until_nul(&text))
    }
}

#[derive(Clone, Copy)]
pub enum Attribute {
    /// IBM's, in seconds.
    ReceiveTimeout = 2547,
    /// IBM's, to be set before connecting.
    ClientCodePage = 3002,
}

#[derive(Clone, Copy)]
pub enum TextInfo {
    Quote,
    DriverName,
}
