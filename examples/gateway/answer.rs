//! A policy's answer, as its vendor sends it.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde_json::json;

use crate::policies::calls::{Answer, Code};

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let error = match self.code {
            Code::Graph(code @ 1_390_006) => json!({
                "code": code,
                "message": "The plan's volume for this cycle is used up",
                "details": "Top up at https://synergy.example/v1/billing/top-up",
            }),
            Code::Graph(code) => json!({ "code": code, "message": "Rate limit hit" }),
            Code::Text(text) => json!(text),
            Code::Named(code) => json!({ "code": code }),
        };
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::TOO_MANY_REQUESTS);
        let retry_after = AppendHeaders(self.retry_after.map(|secs| (header::RETRY_AFTER, secs)));
        (status, retry_after, Json(json!({ "error": error }))).into_response()
    }
}

pub const fn rejected(status: u16, code: &'static str) -> Answer {
    Answer { status, code: Code::Named(code), retry_after: None }
}
