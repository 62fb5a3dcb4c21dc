// The form that asks for the password.

import { post } from "./api.js";
import { $ } from "./dom.js";

$("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await post("/api/sign-in", { password: $("password").value });
    location.reload();
  } catch (error) {
    $("problem").textContent = error.message;
    $("problem").hidden = false;
    $("password").select();
  }
});
