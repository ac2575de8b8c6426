//! Hands a bearer token to librdkafka. The `rdkafka` crate would do so too, but without its SASL extensions.

use std::ffi::{CString, c_char};

use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaRespErr;

use super::native::text;
use super::settings::BearerToken;
use crate::SourceError;

/// # Safety
///
/// `client` must be alive.
pub(super) unsafe fn set_token(client: *mut sys::rd_kafka_t, token: &BearerToken) -> Result<(), SourceError> {
    let c_text = |text: &String| CString::new(&**text).map_err(|_| SourceError("it holds a NUL character".into()));
    let value = c_text(&token.value)?;
    let extensions = token.extensions.iter().flat_map(|(name, value)| [name, value]);
    let extensions = extensions.map(c_text).collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = extensions.iter().map(|text| text.as_ptr()).collect();
    let mut cause: [c_char; 512] = [0; 512];
    // SAFETY: every argument is alive for the call, and is copied by it. `cause` always ends in a NUL.
    unsafe {
        let code = sys::rd_kafka_oauthbearer_set_token(
            client,
            value.as_ptr(),
            token.expires_at / 1_000,
            c"stipule".as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            cause.as_mut_ptr(),
            cause.len(),
        );
        match code {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
            _ => Err(SourceError(text(cause.as_ptr()))),
        }
    }
}
