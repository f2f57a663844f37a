//! Lets `Text` stand wherever pgrx takes a `String`: as an argument, a result or a column.

use std::ops::Deref;

use pgrx::callconv::{Arg, ArgAbi, BoxRet, FcInfo};
use pgrx::datum::{Datum, UnboxDatum};
use pgrx::nullable::Nullable;
use pgrx::{FromDatum, IntoDatum};

use crate::datum;
use crate::text::Text;

/// Far more than any script needs, and little enough to copy many times.
const MAX_ARGUMENT_MEGABYTES: usize = 16;

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.0
    }
}

pgrx::impl_sql_translatable!(Text, "text");

// SAFETY: the result owns its bytes, so it borrows nothing from the datum.
unsafe impl UnboxDatum for Text {
    type As<'src> = Self;

    unsafe fn unbox<'src>(datum: Datum<'src>) -> Self
    where
        Self: 'src,
    {
        // SAFETY: the caller promises a `text` that is not null.
        unsafe { Self::from_datum(datum.sans_lifetime(), false) }.expect("it is not null")
    }
}

// SAFETY: each method takes one argument, and copies it.
unsafe impl<'fcx> ArgAbi<'fcx> for Text {
    unsafe fn unbox_arg_unchecked(argument: Arg<'_, 'fcx>) -> Self {
        // SAFETY: the caller promises a `text`.
        unsafe { Self::unbox_nullable_arg(argument) }.into_option().expect("the function is strict")
    }

    unsafe fn unbox_nullable_arg(argument: Arg<'_, 'fcx>) -> Nullable<Self> {
        // SAFETY: the caller promises a `text` or a null.
        unsafe {
            let copy = |text| {
                datum::require_at_most(text, MAX_ARGUMENT_MEGABYTES, "a text argument");
                Self::from_datum(text, false)
            };
            argument.unbox_arg_using_from_datum().and_then(copy).into()
        }
    }
}

// SAFETY: the datum is a `text`, allocated in the current memory context.
unsafe impl BoxRet for Text {
    unsafe fn box_into<'fcx>(self, call: &mut FcInfo<'fcx>) -> Datum<'fcx> {
        // SAFETY: as above.
        unsafe { call.return_raw_datum(self.into_datum().expect("text is not null")) }
    }
}
