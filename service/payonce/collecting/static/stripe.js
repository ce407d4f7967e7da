// The browser only gets a token from Stripe. The server makes the call that pays.
const form = document.getElementById("stripe");
const button = form.querySelector("button");
const { key, returnTo, clientSecret, attempt, elements: options } = form.dataset;

function say(message) {
  const error = document.getElementById("error");
  error.hidden = false;
  error.textContent = message;
}

function onSubmit(work) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    button.disabled = true;
    try {
      await work();
    } catch (error) {
      say(error.message);
      button.disabled = false;
    }
  });
}

function collect(stripe) {
  const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const appearance = { theme: isDark ? "night" : "stripe" };
  const elements = stripe.elements({ ...JSON.parse(options), appearance });
  const element = elements.create("payment");
  element.on("ready", () => (button.disabled = false));
  element.on("loaderror", () => say("The payment form could not be loaded. Reload this page."));
  element.mount("#element");
  onSubmit(async () => {
    const { error: invalid } = await elements.submit();
    if (invalid) throw invalid;
    const params = { return_url: returnTo };
    const { error, confirmationToken } = await stripe.createConfirmationToken({ elements, params });
    if (error) throw error;
    form.elements.token.value = confirmationToken.id;
    form.submit();
  });
}

function challenge(stripe) {
  onSubmit(async () => {
    // Whatever came of it, the server asks Stripe, and the page shows what it says.
    await stripe.handleNextAction({ clientSecret });
    location.replace(returnTo);
  });
  button.disabled = false;
  // Only once unasked, since some steps, such as a voucher, stay open after they are shown.
  if (!sessionStorage.getItem(attempt)) {
    sessionStorage.setItem(attempt, "shown");
    form.requestSubmit();
  }
}

// Back may bring this page out of the browser's memory, as it was before the payment.
addEventListener("pageshow", (event) => event.persisted && location.reload());

if (window.Stripe) (clientSecret ? challenge : collect)(Stripe(key));
else say("Stripe could not be loaded. Check your connection, and reload this page.");
